package gardenlet

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/gardenboot/gardenboot/internal/errs"
)

const addressField = "spec.config.gardenClientConnection.gardenClusterAddress"

// gardenCluster returns the garden cluster's entry for the gardenlet's
// kubeconfig. A pod in the target cluster uses it, so it must not depend on a
// local file or a loopback address of ours. It must also verify the server's
// certificate.
func gardenCluster(garden *rest.Config, address *string) (*clientcmdapi.Cluster, error) {
	if garden.Insecure {
		return nil, fmt.Errorf("%w skips TLS verification, so the gardenlet would hand its token to any server: give it the garden's CA bundle",
			errs.GoOrTool("the Garden config", "--garden-kubeconfig"))
	}
	cluster := &clientcmdapi.Cluster{Server: garden.Host, TLSServerName: garden.ServerName, CertificateAuthorityData: garden.CAData}
	source := errs.GoOrTool("Garden.Host", "the server of --garden-kubeconfig")
	if address != nil {
		cluster.Server, cluster.TLSServerName, source = *address, "", errors.New("the Gardenlet's "+addressField)
	}
	if !strings.Contains(cluster.Server, "://") {
		cluster.Server = "https://" + cluster.Server
	}
	server, err := url.Parse(cluster.Server)
	if err != nil || server.Scheme != "https" || server.Hostname() == "" || server.User != nil {
		return nil, fmt.Errorf("%w is not a plain https URL", source)
	}
	if address == nil && onThisMachine(server.Hostname()) {
		return nil, fmt.Errorf("a pod cannot reach %w %s: set the Gardenlet's %s", source, server.Host, addressField)
	}
	if len(garden.CAData) == 0 && garden.CAFile != "" {
		if cluster.CertificateAuthorityData, err = os.ReadFile(garden.CAFile); err != nil {
			return nil, fmt.Errorf("read %w: %w", errs.GoOrTool("Garden.CAFile", "the certificate-authority of --garden-kubeconfig"), err)
		}
	}
	return cluster, nil
}

func onThisMachine(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && (ip.IsLoopback() || ip.IsUnspecified())
}

func bootstrapKubeconfig(garden *clientcmdapi.Cluster, token string) ([]byte, error) {
	const name = "gardenlet"
	return clientcmd.Write(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		Clusters:       map[string]*clientcmdapi.Cluster{name: garden},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
	})
}
