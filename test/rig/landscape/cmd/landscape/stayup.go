package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/gardenboot/gardenboot/internal/safetext"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// stayUp says how to get a shell in the landscape, and waits for the end of ctx.
func stayUp(ctx context.Context, dir string, fill *strings.Replacer) error {
	kubectl, err := tools.Find(tools.Kubernetes, "kubectl")
	if err != nil {
		return err
	}
	checkout, err := tools.Checkout()
	if err != nil {
		return err
	}
	toolsDir, err := tools.Dir()
	if err != nil {
		return err
	}
	join, err := sandbox.JoinCommand()
	if err != nil {
		return err
	}
	// Of the Kubernetes programs only kubectl goes on the PATH: a kubelet lies beside it.
	bin, enter := filepath.Join(dir, "bin"), filepath.Join(dir, "enter")
	script := fill.Replace(`#!/bin/sh
export KUBECONFIG={kubeconfig} WORKER={worker} SSH_KEY={ssh-key} MANIFESTS={manifests} INVENTORY={inventory} INGRESS={ingress} NAMESPACE={namespace}
`) + `export PATH=` + bin + `:` + safetext.ShellWord(filepath.Join(toolsDir, "bin")) + `:"$PATH" SCRATCH=` + dir + ` KUBECACHEDIR=` + dir + `/cache
cd ` + safetext.ShellWord(checkout) + ` || exit
[ $# -gt 0 ] || set -- "${SHELL:-sh}"
exec "$@"
`
	if err := errors.Join(os.Mkdir(bin, 0o755), os.Symlink(kubectl, filepath.Join(bin, "kubectl")), os.WriteFile(enter, []byte(script), 0o700)); err != nil {
		return err
	}
	var toSelfManaged string
	if fill.Replace("{inventory}") != "" {
		toSelfManaged = "  gardenboot ssh -d $MANIFESTS --bastion-ingress-cidr $INGRESS --inventory $INVENTORY --ssh-key $SSH_KEY " + selfManagedName + "\n"
	}
	fmt.Printf(`The landscape is up, in a network of its own. In another terminal, open a shell in there:

  %s %s

and try:

  gardenboot up -d $MANIFESTS --bastion-ingress-cidr $INGRESS
  gardenboot status -d $MANIFESTS
  gardenboot exec -d $MANIFESTS --bastion-ingress-cidr $INGRESS --all --sudo -- uname -n
  gardenboot ssh -d $MANIFESTS --bastion-ingress-cidr $INGRESS
%s  gardenboot forward -d $MANIFESTS --bastion-ingress-cidr $INGRESS --kubeconfig-output $SCRATCH/tunnel.conf

While forward runs, open one more such shell:

  kubectl --kubeconfig $SCRATCH/tunnel.conf get --raw /readyz
  kubectl -n $NAMESPACE get workers,bastions,machines,services

If up finds a Worker that differs, such as the tutorial's, delete that first:

  gardenboot down -n $NAMESPACE --delete-machines

Ctrl-C here removes it all.
`, join, enter, toSelfManaged)
	<-ctx.Done()
	return nil
}
