package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap/diagnose"
	"github.com/gardenboot/gardenboot/internal/localfile"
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
	if err := localfile.CheckReplaceable(file); err != nil {
		return err
	}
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
	// The flags are applied late. If a key or our public address cannot be got, the
	// archive then still has the cluster's part.
	o.Bootstrap.Prepare = t.applyLogin
	result := struct {
		File string `json:"file"`
		diagnose.Report
	}{File: file}
	// Gathering takes minutes. We collect in memory and write the file afterwards, so
	// that a kill meanwhile leaves no partial file.
	var archive bytes.Buffer
	if err := t.withStatusLine(ctx, "Gathering", func(ctx context.Context) (err error) {
		result.Report, err = diagnose.Archive(ctx, &archive, o)
		return err
	}); err != nil {
		return err
	}
	if err := localfile.Replace(file, archive.Bytes()); err != nil {
		return err
	}
	return show(t, result, func(w io.Writer) {
		fmt.Fprintf(w, "%s\nWrote %s. It holds names and addresses, so look through it before you share it.\n", result.Report, file)
	})
}
