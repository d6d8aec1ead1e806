package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/internal/atomicfile"
)

func (t *tool) diagnoseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diagnose [FILE]",
		Short: "Name the likely cause of a failure, and write an archive for a bug report",
		Long: `Name the likely cause of a failure, and write the objects, events and logs of the bootstrap cluster
and of each machine that answers to FILE, by default gardenboot-diagnose-TIME.tar.gz. What cannot be
got is listed, and is no failure. Secrets are taken out; names and addresses stay.`,
		Args: cobra.MaximumNArgs(1),
	}
	timeout := cmd.Flags().Duration("timeout", 10*time.Minute, "how long to gather; what is not there by then is listed as missing")
	t.addLoginFlags(cmd)
	t.addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		args = append(args, time.Now().UTC().Format("gardenboot-diagnose-20060102-150405.tar.gz"))
		return t.diagnose(cmd.Context(), args[0], *timeout)
	}
	return cmd
}

func (t *tool) diagnose(ctx context.Context, file string, timeout time.Duration) (err error) {
	o := diagnose.Options{Timeout: timeout}
	if t.needsCluster() {
		o.Bootstrap.Client, o.Namespace, err = t.locate(ctx)
		if err != nil {
			return err
		}
		config, err := t.bootstrapConfig(ctx)
		if err != nil {
			return err
		}
		config.QPS = -1
		o.Pods, err = corev1client.NewForConfig(config)
		if err != nil {
			return err
		}
	}
	if err := t.chooseMachines(&o.Bootstrap); err != nil {
		return err
	}
	// Without a key or our public address, there is still the cluster to look at.
	o.Bootstrap.Prepare = func(ctx context.Context, c *bootstrap.Config) error {
		_, err := t.completeLogin(ctx, c)
		return err
	}
	result := struct {
		File string `json:"file"`
		diagnose.Report
	}{File: file}
	if err := atomicfile.Stream(file, func(w io.Writer) error {
		return t.withStatusLine(ctx, "Gathering", func(ctx context.Context) (err error) {
			result.Report, err = diagnose.Archive(ctx, w, o)
			return err
		})
	}); err != nil {
		return err
	}
	return show(t, result, func(w io.Writer) {
		fmt.Fprintf(w, "%s\nWrote %s. It holds names and addresses, so look through it before you share it.\n", result.Report, file)
	})
}

func (t *tool) exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export DIR",
		Short: "Save the key, the host keys, the addresses and the kubeconfig, which go with the bootstrap cluster",
		Long: `Log in to every machine, and write inventory.yaml, known_hosts, ssh-key and kubeconfig to DIR, for
you alone to read. With --inventory and --ssh-key, the other commands then need no bootstrap cluster.
They also have no Bastion, so they need another route to the machines.`,
		Args: exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !t.needsCluster() {
				return errors.New("an export reads the bootstrap cluster: add --namespace or --config-dir")
			}
			return t.onAll(cmd.Context(), func(s *session) error { return t.export(cmd.Context(), s, args[0]) })
		},
	}
	t.addLoginFlags(cmd)
	t.addOutputFlag(cmd)
	return cmd
}

func (t *tool) export(ctx context.Context, s *session, dir string) error {
	first, err := findMachine(ctx, s.config, s.Machines(), "")
	if errors.Is(err, bootstrap.ErrUnknownMachine) { // init's machine is gone, or in another pool
		first = s.Machines()[0]
	} else if err != nil {
		return err
	}
	files, err := handover.Export(ctx, s.config, s.Connector, dir)
	if err != nil {
		return err
	}
	key := "YOUR_KEY"
	if slices.Contains(files, "ssh-key") {
		key = shellWord(filepath.Join(dir, "ssh-key"))
	}
	result := struct {
		Directory string   `json:"directory"`
		Files     []string `json:"files"`
		Machine   string   `json:"machine"`
	}{dir, files, first.Name}
	return show(t, result, func(w io.Writer) {
		fmt.Fprintf(w, "Wrote %s to %s. To log in without the bootstrap cluster:\n  gardenboot ssh %s --inventory %s --ssh-key %s\n",
			strings.Join(files, ", "), dir, first.Name, shellWord(filepath.Join(dir, "inventory.yaml")), key)
		fmt.Fprintln(w, "That dials an external address. For an internal one, add --internal or a jump host.")
	})
}
