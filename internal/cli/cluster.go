package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"regexp"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	_ "k8s.io/client-go/plugin/pkg/client/auth/oidc" // a kubeconfig may name this auth-provider, as for kubectl
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
)

// clusterFlags say which bootstrap cluster and Worker are meant.
type clusterFlags struct{ kubeconfig, context, namespace, configDir string }

func (f *clusterFlags) register(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVarP(&f.kubeconfig, "kubeconfig", "k", "", "kubeconfig of the bootstrap cluster (default: $KUBECONFIG, then ~/.kube/config)")
	flags.StringVar(&f.context, "context", "", "context in that kubeconfig")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "namespace of the Worker (default: that in --config-dir, then the context's, then that of the only Worker)")
	flags.StringVarP(&f.configDir, "config-dir", "d", "", "directory of manifests")
	_ = root.MarkPersistentFlagDirname("config-dir") // the flag exists
}

func loadKubeconfig(path, context string) clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = path
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: context})
}

func newClient(config *rest.Config) (client.Client, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), bootstrap.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config.QPS = -1 // the API server does its own queueing
	return client.NewWithWatch(config, client.Options{Scheme: scheme})
}

func (t *tool) bootstrapConfig(ctx context.Context) (*rest.Config, error) {
	config, err := loadKubeconfig(t.cluster.kubeconfig, t.cluster.context).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("found no kubeconfig for the bootstrap cluster: set --kubeconfig or $KUBECONFIG")
	} else if err != nil {
		return nil, fmt.Errorf("read the bootstrap cluster's kubeconfig: %w", err)
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return impatient{ctx, next} })
	return config, nil
}

// impatient is a transport that keeps an unresponsive API server from blocking the
// exit. A signal ends the context interrupted. From then on each request gets 5 s,
// so the clean-up goes on only while the server answers.
type impatient struct {
	interrupted context.Context
	next        http.RoundTripper
}

func (i impatient) RoundTrip(r *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancelCause(r.Context()) // not deferred: the body is read after we return
	answered := make(chan struct{})
	defer close(answered)
	giveUpAfter := func(limit time.Duration) {
		select {
		case <-answered:
		case <-time.After(limit):
			cancel(&net.OpError{Op: fmt.Sprint("no answer in ", limit), Err: os.ErrDeadlineExceeded})
		}
	}
	defer context.AfterFunc(i.interrupted, func() { giveUpAfter(5 * time.Second) })()
	// client-go sends its discovery requests without a context or a timeout, so we add
	// both.
	if r.Context().Done() == nil && discoveryPath.MatchString(r.URL.Path) {
		go giveUpAfter(10 * time.Second)
		defer context.AfterFunc(i.interrupted, func() { cancel(context.Cause(i.interrupted)) })()
	}
	response, err := i.next.RoundTrip(r.WithContext(ctx))
	if err == nil || r.Context().Err() != nil {
		return response, err
	}
	err = cmp.Or(context.Cause(ctx), err)
	if i.interrupted.Err() != nil {
		err = errors.New(err.Error()) // drop the error's type, so that the library does not retry
	}
	return nil, err
}

var discoveryPath = regexp.MustCompile(`/(api(/v1)?|apis(/[^/]+){0,2})$`)

// needsCluster is false if the self-managed machines are the only ones.
func (t *tool) needsCluster() bool {
	return t.login.inventory == "" || t.cluster.configDir != "" || t.cluster.namespace != ""
}

func (t *tool) bootstrapClient(ctx context.Context) (client.Client, error) {
	config, err := t.bootstrapConfig(ctx)
	if err != nil {
		return nil, err
	}
	return t.newClient(config)
}

// locate returns the bootstrap cluster and the namespace in it.
func (t *tool) locate(ctx context.Context) (client.Client, string, error) {
	c, err := t.bootstrapClient(ctx)
	switch {
	case err != nil:
		return nil, "", err
	case t.cluster.configDir != "":
		namespace, err := t.directoryNamespace(ctx)
		return c, namespace, err
	case t.cluster.namespace != "":
		return c, t.cluster.namespace, nil
	default:
		namespace, err := t.unnamedNamespace(ctx, c)
		return c, namespace, err
	}
}

func noWorker(namespace string) error {
	return fmt.Errorf("namespace %q has no Worker: choose another with --namespace or --config-dir, or run up", namespace)
}

// findDeployed is handover.Find with advice on the flags.
func findDeployed(ctx context.Context, c client.Client, namespace string) (handover.Deployed, error) {
	deployed, err := handover.Find(ctx, c, namespace)
	if errors.Is(err, handover.ErrNotFound) {
		err = noWorker(namespace)
	}
	return deployed, err
}

// deployed returns what is in the namespace that the flags name, and a Config for its Worker.
func (t *tool) deployed(ctx context.Context) (handover.Deployed, bootstrap.Config, error) {
	c, namespace, err := t.locate(ctx)
	if err != nil {
		return handover.Deployed{}, bootstrap.Config{}, err
	}
	deployed, err := findDeployed(ctx, c, namespace)
	return deployed, bootstrap.Config{Client: c, Worker: deployed.Worker}, err
}

// namespaceCommand is the work of a command that needs only the bootstrap cluster.
type namespaceCommand func(ctx context.Context, c client.Client, namespace string, args []string) error

// inNamespace returns the RunE of such a command.
func (t *tool) inNamespace(run namespaceCommand) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, namespace, err := t.locate(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, namespace, args)
	}
}

// Directory is what was loaded from --config-dir. The flags are applied to a copy of
// Config, which is then passed to AddTo or Run.
type Directory struct {
	Config handover.Config
	// AddTo adds the tasks that plan lists.
	AddTo func(*flow.Graph, handover.Config)
	// Run runs them against the bootstrap cluster.
	Run func(context.Context, handover.Config, *rest.Config) (*handover.Result, error)
}

// ShootLoader reads a directory that has a Shoot and no Worker.
type ShootLoader func(context.Context, fs.FS) (Directory, error)

func (t *tool) loadDirectory(ctx context.Context) (Directory, error) {
	name := t.cluster.configDir
	if name == "" {
		return Directory{}, errors.New("name the directory of manifests with --config-dir")
	}
	if _, err := os.Stat(name); err != nil { // an error from os.DirFS would name "." instead
		return Directory{}, fmt.Errorf("--config-dir: %w", err)
	}
	config, err := handover.Load(os.DirFS(name))
	dir := Directory{
		Config: config,
		AddTo:  func(g *flow.Graph, c handover.Config) { handover.AddTo(g, c) },
		Run: func(ctx context.Context, c handover.Config, _ *rest.Config) (*handover.Result, error) {
			return handover.Run(ctx, c)
		},
	}
	if errors.Is(err, handover.ErrShootOnly) && t.loadShoot != nil {
		dir, err = t.loadShoot(ctx, os.DirFS(name))
	} else if errors.Is(err, handover.ErrShootOnly) {
		err = fmt.Errorf("%w: that takes the full tool, bootstrap/shoot/cmd/gardenboot, which \"make install\" installs", handover.ErrShootOnly)
	}
	if err != nil {
		return dir, fmt.Errorf("read %s: %w", name, err)
	}
	return dir, t.cluster.checkNamespace(dir.Config.Bootstrap.Worker.Namespace)
}
