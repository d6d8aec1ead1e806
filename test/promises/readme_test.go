package promises_test

import (
	"context"
	"errors"
	"net/netip"
	"os"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

func install(ctx context.Context, c client.Client, worker *extensionsv1alpha1.Worker, key ssh.Signer, me netip.Prefix) (err error) {
	conn, err := bootstrap.Run(ctx, bootstrap.Config{
		Client:   c, // a controller-runtime client, real or fake
		Worker:   worker,
		Bastion:  &bastion.Options{Ingress: []netip.Prefix{me}}, // nil: connect directly
		SSH:      sshtarget.Config{Signers: []ssh.Signer{key}},
		Observer: flow.Progress(os.Stderr),
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close(ctx)) }() // removes the Bastion

	host, err := conn.Connect(ctx, conn.Machines()[0].Name)
	if err != nil {
		return err
	}
	root := host.Sudo()
	if _, err := root.Sync(ctx, os.DirFS("manifests"), "/var/lib/gardenadm/manifests", sshtarget.SyncOptions{}); err != nil {
		return err
	}
	return root.Command("/opt/bin/gardenadm", "init", "-d", "/var/lib/gardenadm/manifests").Run(ctx)
}

// The README's installer is only compiled here; examples/installer runs the same calls.
var _ = install

var _ = It("shows the flow in the README as the code draws it", func() {
	g := flow.New("bootstrap")
	bootstrap.AddTo(g, bootstrap.Config{Worker: &extensionsv1alpha1.Worker{}, Bastion: &bastion.Options{}})
	Expect(codeIn(read("README.md"), "mermaid")).To(Equal([]string{g.Mermaid()}))
})
