package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"slices"
	"strings"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// adminTokenFile is where Gardener keeps the token of admin.conf on a control
// plane machine, once the cluster is connected to a garden.
const adminTokenFile = "/etc/kubernetes/admin-token"

const adminKubeconfig = "/etc/kubernetes/admin.conf"

// AdminRESTConfig is [Connector.RESTConfig] with the machine's own
// /etc/kubernetes/admin.conf, which it reads with sudo. Before init has written
// that file, the error matches fs.ErrNotExist.
func (c *Connector) AdminRESTConfig(ctx context.Context, machine string) (*rest.Config, error) {
	conn, err := c.Connect(ctx, machine)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	kubeconfig, err := conn.Sudo().ReadFile(ctx, adminKubeconfig)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w (has init run on that machine?)", err)
	} else if err != nil {
		return nil, err
	}
	return c.RESTConfig(ctx, machine, kubeconfig)
}

// RESTConfig returns a client configuration for the API server that runs on the
// machine. Its connections go through SSH to the machine's loopback, or else to
// one of its own addresses, on the port of the kubeconfig's server. They verify
// the kubeconfig's host name, use no outside proxy, and work until the Connector
// hangs up; ctx bounds only this call. Exec, attach and port-forward take the same
// way, through a short-lived listener on this machine's loopback.
//
// The kubeconfig is not trusted, as it came from a remote machine. Only the
// current context's server and inline credentials are taken. Exec plugins, auth
// providers, file paths, plain HTTP and skipped verification are refused. No
// error quotes the kubeconfig.
//
// The one path that is taken is the tokenFile /etc/kubernetes/admin-token, which
// admin.conf has after "gardenadm connect". It is read from the machine, with
// sudo and once; call RESTConfig again when the token has expired.
func (c *Connector) RESTConfig(ctx context.Context, machine string, kubeconfig []byte) (*rest.Config, error) {
	conn, err := c.Connect(ctx, machine)
	if err != nil {
		return nil, err
	}
	m := Machine{Name: machine}
	for _, known := range c.Machines() {
		if known.Name == machine {
			m = known
		}
	}
	config, err := m.RESTConfig(ctx, conn, kubeconfig)
	if err != nil {
		return nil, &MachineError{Machine: machine, Err: err}
	}
	return config, nil
}

// RESTConfig is [Connector.RESTConfig] for a caller that has a login to m, such as
// the function that [Each] calls. It works until conn is closed.
func (m Machine) RESTConfig(ctx context.Context, conn *sshtarget.Conn, kubeconfig []byte) (*rest.Config, error) {
	config, server, err := parseKubeconfig(kubeconfig)
	if err != nil {
		return nil, flow.Permanent(fmt.Errorf("refusing its kubeconfig: %w", err))
	}
	if config.BearerTokenFile != "" {
		token, err := conn.Sudo().ReadFile(ctx, adminTokenFile)
		if err != nil {
			return nil, fmt.Errorf("read the token of its kubeconfig: %w", err)
		}
		config.BearerToken, config.BearerTokenFile = strings.TrimSpace(string(token)), ""
	}
	own, _ := sshtarget.FromAddresses(m.Name, m.Addresses, sshtarget.ViaBastion) // the login has checked them
	tunnel := &apiTunnel{machine: conn, server: server, ownHosts: own.Addrs}
	config.Proxy, config.Dial = tunnel.proxy, tunnel.dial
	return config, nil
}

func parseKubeconfig(data []byte) (*rest.Config, *url.URL, error) {
	file, err := clientcmd.Load(data)
	if err != nil {
		// The parser's message can quote a credential.
		return nil, nil, errors.New("it is not a kubeconfig in YAML or JSON")
	}
	current := file.Contexts[file.CurrentContext]
	if file.CurrentContext == "" && len(file.Contexts) == 1 {
		current = slices.Collect(maps.Values(file.Contexts))[0]
	}
	if current == nil {
		return nil, nil, errors.New("its current-context names no context")
	}
	cluster, user := file.Clusters[current.Cluster], file.AuthInfos[current.AuthInfo]
	if cluster == nil || user == nil {
		return nil, nil, errors.New("its current context names a cluster or user that it lacks")
	}
	if fields := unsafeFields(cluster, user); len(fields) > 0 {
		return nil, nil, fmt.Errorf("it sets %s; only inline credentials and a verified server are taken", strings.Join(fields, ", "))
	}
	if !strings.Contains(cluster.Server, "://") {
		cluster.Server = "https://" + cluster.Server
	}
	server, err := url.Parse(cluster.Server)
	if err != nil || server.Scheme != "https" || server.Hostname() == "" || server.User != nil || server.RawQuery != "" {
		return nil, nil, errors.New("its server is not a plain https URL")
	}
	return &rest.Config{
		Host: cluster.Server, BearerToken: user.Token, BearerTokenFile: user.TokenFile, Username: user.Username, Password: user.Password,
		TLSClientConfig: rest.TLSClientConfig{
			ServerName: cluster.TLSServerName, CAData: cluster.CertificateAuthorityData,
			CertData: user.ClientCertificateData, KeyData: user.ClientKeyData,
		},
	}, server, nil
}

// unsafeFields names what would run a program here, read a local file, or trust
// any server.
func unsafeFields(cluster *clientcmdapi.Cluster, user *clientcmdapi.AuthInfo) []string {
	set := map[string]bool{
		"insecure-skip-tls-verify": cluster.InsecureSkipTLSVerify,
		"certificate-authority":    cluster.CertificateAuthority != "",
		"client-certificate":       user.ClientCertificate != "",
		"client-key":               user.ClientKey != "",
		"tokenFile":                user.TokenFile != "" && user.TokenFile != adminTokenFile,
		"exec":                     user.Exec != nil,
		"auth-provider":            user.AuthProvider != nil,
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(set)), func(name string) bool { return !set[name] })
}
