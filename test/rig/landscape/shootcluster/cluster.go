// Package shootcluster runs the cluster that machines join: a real etcd and
// kube-apiserver with the Node authorizer and NodeRestriction, and on request a
// real kube-controller-manager that does nothing but sign approved requests.
//
// No kubelet runs, since one would change the host. [KubeletStandIn] makes the
// few calls by which a kubelet joins.
package shootcluster

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	certutil "k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
	bootstrapapi "k8s.io/cluster-bootstrap/token/api"
	bootstraputil "k8s.io/cluster-bootstrap/token/util"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// Cluster is a running cluster without nodes.
type Cluster struct {
	// Config, Kubeconfig (a file's path) and Client are its administrator.
	Config     *rest.Config
	Kubeconfig string
	Client     client.WithWatch
	// Token logs in with a bootstrap token, which may send requests.
	Token *rest.Config

	dir      string
	output   *os.File
	env      *envtest.Environment
	cleanups []func() error
}

// Start starts a cluster on loopback, which takes a few seconds. The caller
// closes it.
func Start(ctx context.Context) (*Cluster, error) {
	c := new(Cluster)
	if err := c.start(ctx); err != nil {
		return nil, errors.Join(fmt.Errorf("start the shoot's cluster: %w", err), c.Close())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context) (err error) {
	paths := map[string]string{}
	for _, name := range []string{"etcd", "kube-apiserver", "kubectl"} {
		if paths[name], err = tools.Find(tools.Kubernetes, name); err != nil {
			return err
		}
	}
	if c.dir, err = os.MkdirTemp("", "shootcluster-"); err != nil {
		return err
	}
	c.cleanups = append(c.cleanups, func() error { return os.RemoveAll(c.dir) })
	if c.output, err = os.Create(filepath.Join(c.dir, "cluster.log")); err != nil {
		return err
	}
	c.cleanups = append(c.cleanups, c.output.Close)
	log.SetLogger(logr.Discard()) // or controller-runtime prints a stack trace after 30 s

	server := &envtest.APIServer{Path: paths["kube-apiserver"], Out: c.output, Err: c.output}
	server.Configure().
		Set("advertise-address", "127.0.0.1").Set("endpoint-reconciler-type", "none").Set("shutdown-send-retry-after", "true").
		Set("enable-bootstrap-token-auth", "true").Set("authorization-mode", "Node,RBAC").Set("enable-admission-plugins", "NodeRestriction")
	c.env = &envtest.Environment{
		UseExistingCluster: new(false), ControlPlaneStartTimeout: 2 * time.Minute, ControlPlaneStopTimeout: time.Minute,
		ControlPlane: envtest.ControlPlane{Etcd: &envtest.Etcd{Path: paths["etcd"], Out: c.output, Err: c.output}, APIServer: server, KubectlPath: paths["kubectl"]},
	}
	c.Config, err = c.env.Start()
	if c.env.Config != nil { // else it has stopped what it started
		c.cleanups = append(c.cleanups, c.env.Stop)
	}
	if err != nil {
		return fmt.Errorf("%w\n%s", err, c.Log())
	}
	c.Kubeconfig = filepath.Join(c.dir, "kubeconfig")
	if err := os.WriteFile(c.Kubeconfig, c.env.KubeConfig, 0o600); err != nil {
		return err
	}
	if c.Client, err = client.NewWithWatch(c.Config, client.Options{}); err != nil {
		return err
	}
	return c.addToken(ctx)
}

func (c *Cluster) addToken(ctx context.Context) error {
	token, err := bootstraputil.GenerateBootstrapToken()
	if err != nil {
		return err
	}
	id, secret := token[:bootstrapapi.BootstrapTokenIDBytes], token[bootstrapapi.BootstrapTokenIDBytes+1:]
	c.Token = rest.AnonymousClientConfig(c.Config)
	c.Token.BearerToken = token
	return errors.Join(
		c.Client.Create(ctx, &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: bootstraputil.BootstrapTokenSecretName(id)},
			Type:       bootstrapapi.SecretTypeBootstrapToken,
			StringData: map[string]string{
				bootstrapapi.BootstrapTokenIDKey: id, bootstrapapi.BootstrapTokenSecretKey: secret, bootstrapapi.BootstrapTokenUsageAuthentication: "true",
			},
		}),
		c.bind(ctx, "system:node-bootstrapper", rbacv1.GroupKind, bootstrapapi.BootstrapDefaultGroup),
	)
}

func (c *Cluster) bind(ctx context.Context, role, kind, name string) error {
	return c.Client.Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "landscape-"},
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: role},
		Subjects:   []rbacv1.Subject{{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}},
	})
}

// AddUser returns a client for a new user. The rules, if any, are bound to its
// name, and hold a moment later.
func (c *Cluster) AddUser(ctx context.Context, name string, groups []string, rules ...rbacv1.PolicyRule) (client.WithWatch, error) {
	if len(rules) > 0 {
		role := &rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{GenerateName: "landscape-"}, Rules: rules}
		if err := c.Client.Create(ctx, role); err != nil {
			return nil, err
		}
		if err := c.bind(ctx, role.Name, rbacv1.UserKind, name); err != nil {
			return nil, err
		}
	}
	user, err := c.env.AddUser(envtest.User{Name: name, Groups: groups}, nil)
	if err != nil {
		return nil, err
	}
	return client.NewWithWatch(user.Config(), client.Options{Mapper: c.Client.RESTMapper()})
}

// StartSigner starts kube-controller-manager with its csrsigning controller
// alone, under an authority that the API server trusts a moment later.
func (c *Cluster) StartSigner() error {
	program, err := tools.Find(tools.Kubernetes, "kube-controller-manager")
	if err != nil {
		return err
	}
	certFile, keyFile := filepath.Join(c.dir, "ca.crt"), filepath.Join(c.dir, "ca.key")
	if err := c.addAuthority(certFile, keyFile); err != nil {
		return err
	}
	cmd := exec.Command(program, "--kubeconfig="+c.Kubeconfig, "--controllers=csrsigning", "--leader-elect=false", "--secure-port=0",
		"--cluster-signing-cert-file="+certFile, "--cluster-signing-key-file="+keyFile)
	cmd.Stdout, cmd.Stderr = c.output, c.output
	if err := cmd.Start(); err != nil {
		return err
	}
	c.cleanups = append(c.cleanups, func() error {
		_ = cmd.Process.Kill() // it holds no state, and a Ctrl-C may have ended it
		_ = cmd.Wait()
		return nil
	})
	return nil
}

// addAuthority makes a second client CA: envtest keeps the key of its own.
func (c *Cluster) addAuthority(certFile, keyFile string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	cert, err := certutil.NewSelfSignedCACert(certutil.Config{CommonName: "kubelets"}, key)
	if err != nil {
		return err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return err
	}
	certPEM := pem.EncodeToMemory(&pem.Block{Type: certutil.CertificateBlockType, Bytes: cert.Raw})
	trusted, err := os.OpenFile(filepath.Join(c.env.ControlPlane.APIServer.CertDir, "client-cert-auth-ca.crt"), os.O_APPEND|os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = trusted.Write(certPEM)
	return errors.Join(err, trusted.Close(), os.WriteFile(certFile, certPEM, 0o600), os.WriteFile(keyFile, keyPEM, 0o600))
}

// Log returns the end of what the programs have printed.
func (c *Cluster) Log() string {
	const size = 2000
	data, _ := os.ReadFile(c.output.Name())
	return string(data[max(0, len(data)-size):])
}

// Close stops everything and removes its files. It may be called twice.
func (c *Cluster) Close() error {
	var errs []error
	for _, cleanup := range slices.Backward(c.cleanups) {
		errs = append(errs, cleanup())
	}
	c.cleanups = nil
	return errors.Join(errs...)
}
