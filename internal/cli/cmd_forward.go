package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/gardenboot/gardenboot/sshtarget"
)

func (t *tool) forwardCommand() *cobra.Command {
	var listen, to, kubeconfigOutput string
	cmd := &cobra.Command{
		Use:   "forward [MACHINE]",
		Short: "Forward a local port to the new API server, or to any address that a machine reaches",
		Example: `  gardenboot forward --kubeconfig-output tunnel.conf
  kubectl --kubeconfig tunnel.conf get --raw /readyz`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: t.completeMachine,
		RunE: func(cmd *cobra.Command, args []string) error {
			return t.forward(cmd.Context(), strings.Join(args, ""), listen, to, kubeconfigOutput)
		},
	}
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:0", "local address; port 0 is any free one")
	cmd.Flags().StringVar(&to, "to", "", "HOST:PORT as the machine sees it (default: its API server)")
	cmd.Flags().StringVar(&kubeconfigOutput, "kubeconfig-output", "", "file for a kubeconfig that uses the forwarded port; - is stdout")
	cmd.MarkFlagsMutuallyExclusive("to", "kubeconfig-output")
	t.addLoginFlags(cmd)
	return cmd
}

func (t *tool) forward(ctx context.Context, machine, listen, to, kubeconfigOutput string) error {
	if _, _, err := net.SplitHostPort(to); to != "" && err != nil {
		return fmt.Errorf("--to: %w", err)
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer listener.Close()
	return t.onOne(ctx, machine, func(s *session, conn *sshtarget.Conn) error {
		if to == "" {
			to, err = t.prepareAPIForward(ctx, s, conn.Name(), listener.Addr(), kubeconfigOutput)
			if err != nil {
				return err
			}
		}
		fmt.Fprintf(t.stderr, "Forwarding %s to %s on %s. Ctrl-C ends it.\n", listener.Addr(), to, conn.Name())
		if err := conn.Forward(ctx, listener, to); ctx.Err() == nil {
			return err
		}
		return nil
	})
}

// prepareAPIForward writes the kubeconfig, if asked, and returns the API
// server's address on the machine.
func (t *tool) prepareAPIForward(ctx context.Context, s *session, machine string, local net.Addr, output string) (string, error) {
	config, err := s.apiServer(ctx, machine)
	if err != nil {
		return "", err
	}
	server, err := url.Parse(config.Host)
	if err != nil {
		return "", errors.New("the machine's kubeconfig has no valid server")
	}
	probe, err := config.Dial(ctx, "tcp", server.Host) // finds the loopback address that it listens on
	if err != nil {
		return "", fmt.Errorf("reach the API server: %w", err)
	}
	defer probe.Close()
	if output == "" {
		return probe.RemoteAddr().String(), nil
	}

	const name = "gardenboot"
	serverName := cmp.Or(config.ServerName, server.Hostname())
	server.Host = local.String()
	kubeconfig, err := clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {Server: server.String(), TLSServerName: serverName, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken, Username: config.Username, Password: config.Password,
		}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
	if err != nil {
		return "", err
	}
	return probe.RemoteAddr().String(), t.writeSecret(output, kubeconfig)
}
