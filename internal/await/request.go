package await

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"reflect"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
)

const (
	// requestTimeout limits one request, so that a server that never answers it
	// does not use up the time of a whole wait.
	requestTimeout = 30 * time.Second
	// retryTimeout limits a call of Retry whose context has no deadline.
	retryTimeout = 30 * time.Second
	// A restarted API server answers before it has loaded its RBAC roles and
	// CRDs. So for warmUp after an outage, we also retry a request that is denied
	// or whose kind is unknown.
	warmUp = 15 * time.Second
)

// ErrChanged is a Conflict error. A function that [Retry] calls can return it
// to be called again.
var ErrChanged error = &apierrors.StatusError{ErrStatus: metav1.Status{Reason: metav1.StatusReasonConflict, Message: "it has changed since it was read"}}

// RequestError is a failed request to the API server.
type RequestError struct {
	Verb, Object string
	Err          error

	server string // host:port; empty if the request was not seen to be sent
}

// Error implements error.
func (e *RequestError) Error() string {
	kind, _, _ := strings.Cut(e.Object, " ")
	var hint string
	switch {
	case KindMissing(e):
		hint = fmt.Sprintf(" (the cluster does not serve the kind %s: install its CRD)", kind)
	case runtime.IsNotRegisteredError(e.Err):
		hint = " (add the kind to the client's scheme with bootstrap.AddToScheme)"
	case apierrors.IsForbidden(e.Err) && !refusedByAdmission(e.Err):
		hint = fmt.Sprintf(" (the client needs the right to %s the kind %s)", e.Verb, kind)
	case apierrors.IsUnauthorized(e.Err):
		hint = " (check the client's credentials)"
	}
	// A connection error already has the server's URL. An error that the server
	// sent does not, so add the address.
	if e.server != "" && (denied(e) || overloaded(e.Err)) {
		hint += "; the API server is " + e.server
	}
	return fmt.Sprintf("%s %s: %s%s", e.Verb, e.Object, hideKeys(e.Err.Error()), hint)
}

// admissionWords match the 403 of a webhook, an admission policy or a quota.
var admissionWords = regexp.MustCompile(`admission webhook "|ValidatingAdmissionPolicy '|(exceeded|failed) quota: `)

// refusedByAdmission reports whether a 403 comes from admission, not RBAC.
func refusedByAdmission(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || admissionWords.MatchString(err.Error())
}

// Unwrap returns the client's error, for apierrors.IsNotFound and the like.
func (e *RequestError) Unwrap() error { return e.Err }

// Explain adds the verb, kind and name to the error of a request for obj. It
// returns nil for nil.
func Explain(verb string, obj client.Object, err error) error {
	if err == nil {
		return nil
	}
	return &RequestError{Verb: verb, Object: Name(obj), Err: err}
}

// send makes one request, within requestTimeout, and explains its error.
func send(ctx context.Context, verb, object string, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// A controller-runtime client does not expose its server's address, so we
	// take it from the Host header of the request.
	var host atomic.Value
	err := request(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaderField: func(key string, values []string) {
		if key == "Host" || key == ":authority" {
			host.Store(strings.Join(values, ""))
		}
	}}))
	if err == nil {
		return nil
	}
	server, _ := host.Load().(string)
	return &RequestError{Verb: verb, Object: object, Err: err, server: server}
}

// Get reads the object that obj names into obj, once.
func Get(ctx context.Context, c client.Reader, obj client.Object) error {
	return send(ctx, "get", Name(obj), func(ctx context.Context) error { return c.Get(ctx, client.ObjectKeyFromObject(obj), obj) })
}

// Find is [Get] for an object that need not exist.
func Find(ctx context.Context, c client.Reader, obj client.Object) (found bool, err error) {
	err = Get(ctx, c, obj)
	if Absent(err) {
		return false, nil
	}
	return err == nil, err
}

// Create creates obj, once.
func Create(ctx context.Context, c client.Writer, obj client.Object) error {
	return send(ctx, "create", Name(obj), func(ctx context.Context) error { return c.Create(ctx, obj) })
}

// Patch writes the difference between before and obj, once. If the object has
// changed or gone since before was read, the error is a conflict.
func Patch(ctx context.Context, c client.Writer, obj, before client.Object) error {
	return send(ctx, "patch", Name(before), func(ctx context.Context) error {
		err := c.Patch(ctx, obj, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		if Absent(err) {
			return ErrChanged
		}
		return err
	})
}

// List reads into list, once.
func List(ctx context.Context, c client.Reader, list client.ObjectList, opts ...client.ListOption) error {
	object := Kind(list)
	if ns := new(client.ListOptions).ApplyOptions(opts).Namespace; ns != "" {
		object += " in " + ns
	}
	return send(ctx, "list", object, func(ctx context.Context) error { return c.List(ctx, list, opts...) })
}

// Blank returns an object with nothing but obj's type, namespace and name. Use
// it as the target of a read: decoding into obj itself would keep fields that
// have since been removed in the cluster.
func Blank[T client.Object](obj T) T {
	blank := reflect.New(reflect.TypeOf(obj).Elem()).Interface().(T)
	blank.SetNamespace(obj.GetNamespace())
	blank.SetName(obj.GetName())
	return blank
}

// Kind returns the kind of a typed object, or of the items of a typed list.
func Kind(obj runtime.Object) string {
	return strings.TrimSuffix(reflect.TypeOf(obj).Elem().Name(), "List")
}

// Name returns "Kind namespace/name".
func Name(obj client.Object) string {
	if obj.GetNamespace() == "" {
		return Kind(obj) + " " + obj.GetName()
	}
	return Kind(obj) + " " + obj.GetNamespace() + "/" + obj.GetName()
}

// KindMissing reports whether err says that the cluster has no such kind.
func KindMissing(err error) bool {
	if meta.IsNoMatchError(err) {
		return true
	}
	// If the CRD was removed after the client looked the kind up, the error is a
	// plain 404 instead.
	request, ok := errors.AsType[*RequestError](err)
	return apierrors.IsNotFound(err) && (ok && request.Verb == "list" || apierrors.IsUnexpectedServerError(err))
}

// Absent reports whether err says that the kind exists and the object does not.
func Absent(err error) bool { return apierrors.IsNotFound(err) && !KindMissing(err) }

// Gone reports whether err says that the object does not exist, or that the
// cluster does not know its kind.
func Gone(err error) bool { return apierrors.IsNotFound(err) || KindMissing(err) }

// IgnoreGone returns nil if err is [Gone], and otherwise err.
func IgnoreGone(err error) error {
	if Gone(err) {
		return nil
	}
	return err
}

// Retry calls fn until it succeeds, fails with a permanent error, or ctx ends.
// It tries again after a Conflict, an AlreadyExists, throttling, a 5xx and a
// connection error, so fn must read before it writes. During an outage, the
// errors are shown with [flow.Status]. If ctx has no deadline, Retry gives up
// after 30 s.
func Retry(ctx context.Context, fn func(context.Context) error) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, retryTimeout)
		defer cancel()
	}
	var (
		health outage
		shown  bool
	)
	for delay := 10 * time.Millisecond; ctx.Err() == nil; delay = min(2*delay, time.Second) {
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		err := fn(attempt)
		cancel()
		if err == nil {
			if shown {
				flow.Status(ctx, "") // else a slow step would later be said to wait for this
			}
			return nil
		}
		temporary := health.classify(err)
		switch {
		case ctx.Err() != nil, apierrors.IsConflict(err), apierrors.IsAlreadyExists(err):
		case temporary:
			shown = true
			flow.Status(ctx, "retrying: "+oneLine(errorHeading.ReplaceAllString(err.Error(), "")))
		default:
			return err
		}
		Sleep(ctx, delay)
		if ctx.Err() != nil {
			return fmt.Errorf("%w: %w", errs.FromContext(ctx), err)
		}
	}
	return errs.FromContext(ctx)
}

// Sleep returns after d, or when ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}

// outage remembers when the server was last out of reach.
type outage struct{ seen time.Time }

// classify reports whether a retry may succeed after err. If err says that the
// server is unreachable, it also records the time.
func (o *outage) classify(err error) (temporary bool) {
	if flow.IsPermanent(err) {
		return false // an SSH tunnel that is forbidden or closed
	}
	if unreachable(err) {
		o.seen = time.Now()
		return true
	}
	return overloaded(err) || denied(err) && time.Since(o.seen) < warmUp
}

func denied(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || KindMissing(err)
}

func overloaded(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		// client-go's own rate limiter refuses a request that it could not start
		// before the context's deadline.
		return strings.Contains(err.Error(), "client rate limiter Wait returned an error")
	}
	code := status.Status().Code
	return code == http.StatusTooManyRequests || code == http.StatusGone || code >= http.StatusInternalServerError
}

// refusedByTLS reports whether one side does not accept the other's certificate,
// or the server does not speak TLS.
func refusedByTLS(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	link, ok := errors.AsType[*net.OpError](err)
	// crypto/tls has no exported type for an alert that it receives. "internal error"
	// comes from a server that has not loaded its certificate yet.
	rejected := ok && link.Op == "remote error" && !strings.Contains(link.Err.Error(), "internal error")
	return untrusted || rejected || errors.Is(err, http.ErrSchemeMismatch)
}

func unreachable(err error) bool {
	_, brokenLink := errors.AsType[*net.OpError](err)
	return !refusedByTLS(err) && (brokenLink || utilnet.IsTimeout(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		utilnet.IsConnectionRefused(err) || utilnet.IsConnectionReset(err) || utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err))
}
