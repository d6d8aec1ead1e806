package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// targetFlags say how the new cluster is reached.
type targetFlags struct{ kubeconfig, machine string }

func (t *tool) addTargetFlags(cmd *cobra.Command) *targetFlags {
	f := &targetFlags{}
	cmd.Args = cobra.NoArgs
	cmd.Flags().StringVar(&f.kubeconfig, "target-kubeconfig", "", "kubeconfig of the new cluster (default: a tunnel, with the machine's "+adminKubeconfig+")")
	cmd.Flags().StringVar(&f.machine, "api-server-machine", "", "the MACHINE to tunnel to")
	cmd.MarkFlagsMutuallyExclusive("target-kubeconfig", "api-server-machine")
	t.addLoginFlags(cmd)
	t.addOutputFlag(cmd)
	return f
}

// inTarget calls use with the new cluster. With needsAll the session holds every
// machine; otherwise it holds the one to tunnel to, or is nil.
func (t *tool) inTarget(ctx context.Context, f *targetFlags, needsAll bool, use func(*rest.Config, *session) error) error {
	if f.kubeconfig == "" {
		logIn := t.onOne
		if needsAll {
			logIn = t.onAll
		}
		return logIn(ctx, f.machine, func(s *session) error {
			config, err := s.apiServer(ctx)
			if err != nil {
				return err
			}
			return use(config, s)
		})
	}
	config, err := loadKubeconfig(f.kubeconfig, "").ClientConfig()
	if err != nil {
		return fmt.Errorf("--target-kubeconfig: %w", err)
	}
	if !needsAll {
		return use(config, nil)
	}
	return t.onAll(ctx, "", func(s *session) error { return use(config, s) })
}

// withTargetClient is inTarget for those who need a client.
func (t *tool) withTargetClient(ctx context.Context, f *targetFlags, needsAll bool, use func(client.Client, *session) error) error {
	return t.inTarget(ctx, f, needsAll, func(config *rest.Config, s *session) error {
		c, err := t.newClient(config)
		if err != nil {
			return err
		}
		return use(c, s)
	})
}
