package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
)

// clusterFlags say which bootstrap cluster and Worker are meant.
type clusterFlags struct{ kubeconfig, context, namespace, configDir string }

func (f *clusterFlags) register(root *cobra.Command) {
	flags := root.PersistentFlags()
	flags.StringVarP(&f.kubeconfig, "kubeconfig", "k", "", "kubeconfig of the bootstrap cluster (default: $KUBECONFIG, then ~/.kube/config)")
	flags.StringVar(&f.context, "context", "", "context in that kubeconfig")
	flags.StringVarP(&f.namespace, "namespace", "n", "", "namespace of the Worker (default: that in --config-dir, then the context's)")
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
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return boundedDiscovery{ctx, next} })
	return config, nil
}

// boundedDiscovery gives a context to the requests by which a client learns the
// server's kinds. They have none, so a silent server would outlast Ctrl-C.
type boundedDiscovery struct {
	ctx  context.Context
	next http.RoundTripper
}

func (b boundedDiscovery) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Context().Done() == nil && discoveryPath.MatchString(r.URL.Path) {
		ctx, cancel := context.WithTimeout(b.ctx, 10*time.Second)
		context.AfterFunc(ctx, cancel) // the body is read after we return
		r = r.WithContext(ctx)
	}
	return b.next.RoundTrip(r)
}

var discoveryPath = regexp.MustCompile(`/(api(/v1)?|apis(/[^/]+){0,2})$`)

func (t *tool) bootstrapClient(ctx context.Context) (client.Client, error) {
	config, err := t.bootstrapConfig(ctx)
	if err != nil {
		return nil, err
	}
	return t.newClient(config)
}

// needsCluster is false if the self-managed machines are the only ones.
func (t *tool) needsCluster() bool {
	return t.login.inventory == "" || t.cluster.configDir != "" || t.cluster.namespace != ""
}

// locate returns the bootstrap cluster and the namespace in it.
func (t *tool) locate(ctx context.Context) (client.Client, string, error) {
	c, err := t.bootstrapClient(ctx)
	switch {
	case err != nil:
		return nil, "", err
	case t.cluster.configDir != "":
		dir, err := t.loadDirectory(ctx)
		if err != nil {
			return nil, "", err
		}
		return c, dir.Config.Bootstrap.Worker.Namespace, nil
	case t.cluster.namespace != "":
		return c, t.cluster.namespace, nil
	default:
		namespace, _, err := loadKubeconfig(t.cluster.kubeconfig, t.cluster.context).Namespace()
		return c, namespace, err
	}
}

var errNoWorker = errors.New("no Worker")

func noWorker(namespace string) error {
	return fmt.Errorf("namespace %q has %w: choose another with --namespace or --config-dir, or run up", namespace, errNoWorker)
}

func findWorker(ctx context.Context, c client.Reader, namespace string) (*extensionsv1alpha1.Worker, error) {
	var workers extensionsv1alpha1.WorkerList
	if err := c.List(ctx, &workers, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("look for the Worker in namespace %q: %w", namespace, err)
	}
	switch len(workers.Items) {
	case 0:
		return nil, noWorker(namespace)
	case 1:
		return &workers.Items[0], nil
	default:
		return nil, fmt.Errorf("namespace %q has %d Workers, which delete each other's machines: remove all but one", namespace, len(workers.Items))
	}
}

// deployed returns the Config for the Worker as it is in the cluster.
func (t *tool) deployed(ctx context.Context) (bootstrap.Config, error) {
	c, namespace, err := t.locate(ctx)
	if err != nil {
		return bootstrap.Config{}, err
	}
	worker, err := findWorker(ctx, c, namespace)
	return bootstrap.Config{Client: c, Worker: worker}, err
}

// findRecord returns a zero Record if no handover has chosen a machine.
func findRecord(ctx context.Context, c bootstrap.Config) (handover.Record, error) {
	if c.Worker == nil {
		return handover.Record{}, nil
	}
	record, err := handover.ReadRecord(ctx, c.Client, c.Worker.Namespace)
	if errors.Is(err, handover.ErrNotFound) {
		return handover.Record{}, nil
	}
	return record, err
}

// inNamespace returns the RunE of a command that needs only the bootstrap cluster.
func (t *tool) inNamespace(run func(ctx context.Context, c client.Client, namespace string, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		c, namespace, err := t.locate(cmd.Context())
		if err != nil {
			return err
		}
		return run(cmd.Context(), c, namespace, args)
	}
}
