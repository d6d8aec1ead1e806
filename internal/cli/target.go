package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// targetFlags say how the new cluster is reached.
type targetFlags struct{ kubeconfig, machine string }

func (t *tool) addTargetFlags(cmd *cobra.Command) *targetFlags {
	f := &targetFlags{}
	cmd.Args = cobra.NoArgs
	cmd.Flags().StringVar(&f.kubeconfig, "target-kubeconfig", "", "kubeconfig of the new cluster (default: a tunnel, with the machine's /etc/kubernetes/admin.conf)")
	cmd.Flags().StringVar(&f.machine, "api-server-machine", "", "the MACHINE to tunnel to")
	cmd.MarkFlagsMutuallyExclusive("target-kubeconfig", "api-server-machine")
	t.addLoginFlags(cmd)
	t.addOutputFlag(cmd)
	return f
}

// target is the new cluster.
type target struct {
	config *rest.Config
	client client.Client
	logins *bootstrap.Connector // to every machine, if inTarget was asked for that
}

// inTarget calls use with the new cluster. It logs in to every machine if
// loginToAll is set, and otherwise only to the one that a tunnel needs.
func (t *tool) inTarget(ctx context.Context, f *targetFlags, loginToAll bool, use func(target) error) (err error) {
	var cluster target
	if f.kubeconfig != "" {
		cluster.config, err = loadKubeconfig(f.kubeconfig, "").ClientConfig()
		if err != nil {
			return fmt.Errorf("--target-kubeconfig: %w", err)
		}
	}
	connect := func(s *session, machine string) (err error) {
		if cluster.config == nil {
			cluster.config, err = s.apiServer(ctx, machine)
		}
		if err == nil {
			cluster.client, err = t.newClient(cluster.config)
		}
		if err != nil {
			return err
		}
		return use(cluster)
	}
	switch {
	case loginToAll:
		return t.onAll(ctx, func(s *session) error {
			cluster.logins = s.Connector
			return connect(s, f.machine)
		})
	case cluster.config == nil:
		return t.onOne(ctx, f.machine, func(s *session, conn *sshtarget.Conn) error { return connect(s, conn.Name()) })
	}
	return connect(nil, "")
}

// apiServer returns a config for the API server on a MACHINE, through a tunnel
// and with the kubeconfig that is on that machine.
func (s *session) apiServer(ctx context.Context, machine string) (*rest.Config, error) {
	m, err := s.findMachine(ctx, s.Machines(), machine)
	if err != nil {
		return nil, err
	}
	return s.AdminRESTConfig(ctx, m.Name)
}
