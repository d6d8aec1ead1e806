package gardenlet

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	operatorv1alpha1 "github.com/gardener/gardener/pkg/apis/operator/v1alpha1"
	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gardenboot/gardenboot/internal/await"
)

// cluster holds the clients of one API server during one Deploy or Wait.
type cluster struct {
	client.WithWatch
	version func() (string, error)
	close   func()
}

func newScheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme),
		gardencorev1beta1.AddToScheme(scheme), operatorv1alpha1.AddToScheme(scheme))
}

// connect sends nothing yet. Every request, discovery included, ends with ctx.
func connect(ctx context.Context, field error, config *rest.Config) (c *cluster, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer func() {
		if err != nil {
			cancel()
			err = fmt.Errorf("%w: %w %w", ErrInvalidConfig, field, err)
		}
	}()
	config = rest.CopyConfig(config)
	config.WarningHandlerWithContext = rest.NoWarnings{} // the default prints, and may quote a Secret
	if config.QPS == 0 {
		config.QPS = -1 // no rate limit: we send few requests, one at a time
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &bounded{next: next, call: ctx} })
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	// The default is controller-runtime's global logger, which prints a stack trace
	// in a program that has not set it. logr.Discard would count as no logger.
	silent := logr.New(ctrllog.NullLogSink{})
	objects, err := client.NewWithWatch(config, client.Options{HTTPClient: httpClient, Scheme: scheme, Log: silent})
	if err != nil {
		return nil, err
	}
	server, err := discovery.NewDiscoveryClientForConfigAndClient(config, httpClient)
	if err != nil {
		return nil, err
	}
	return &cluster{
		WithWatch: objects,
		version: func() (string, error) {
			info, err := server.ServerVersion()
			if err != nil {
				return "", fmt.Errorf("get the version: %w", err)
			}
			return info.GitVersion, nil
		},
		close: func() {
			cancel()
			utilnet.CloseIdleConnectionsFor(httpClient.Transport)
		},
	}, nil
}

// bounded cancels all requests when Deploy or Wait ends. It is needed because
// the REST mapper sends its requests without a context.
type bounded struct {
	next http.RoundTripper
	call context.Context
}

func (b *bounded) RoundTrip(req *http.Request) (*http.Response, error) {
	ctx, cancel := context.WithCancel(req.Context())
	context.AfterFunc(b.call, cancel)
	return b.next.RoundTrip(req.WithContext(ctx))
}

func (b *bounded) WrappedRoundTripper() http.RoundTripper { return b.next }

// quiet hides the caller's logger from client-go. At a high verbosity,
// client-go logs the bodies of requests and replies, Secrets included.
func quiet(ctx context.Context) context.Context { return logr.NewContext(ctx, logr.Discard()) }

// find reads obj with one request. If the cluster does not know the kind, the
// object counts as missing.
func find(ctx context.Context, c client.Reader, obj client.Object) (exists bool, err error) {
	err = await.Get(ctx, c, obj)
	if await.Gone(err) {
		return false, nil
	}
	return err == nil, err
}
