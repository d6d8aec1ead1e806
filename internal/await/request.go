package await

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"reflect"
	"regexp"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
)

const (
	// requestTimeout keeps one unanswered request from using up a whole wait.
	requestTimeout = 30 * time.Second
	// warmUp is how long after an outage a denial is not believed: an API
	// server answers before it has loaded its roles and CRDs.
	warmUp = 15 * time.Second
)

// RequestError is a failed request to the API server.
type RequestError struct {
	Verb, Object string
	Err          error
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
	return fmt.Sprintf("%s %s: %v%s", e.Verb, e.Object, e.Err, hint)
}

// admissionWords are how webhooks, policies and quotas word their 403.
var admissionWords = regexp.MustCompile(`admission webhook "|ValidatingAdmissionPolicy '|(exceeded|failed) quota: `)

// refusedByAdmission reports whether a 403 is one that no right cures.
func refusedByAdmission(err error) bool {
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) || admissionWords.MatchString(err.Error())
}

// Unwrap returns the client's error, for apierrors.IsNotFound and its kin.
func (e *RequestError) Unwrap() error { return e.Err }

// Explain adds the verb, kind and name to the error of a request for obj. It
// returns nil for nil.
func Explain(verb string, obj client.Object, err error) error {
	if err == nil {
		return nil
	}
	return &RequestError{Verb: verb, Object: Name(obj), Err: err}
}

// Get reads the object that obj names into obj, once.
func Get(ctx context.Context, c client.Reader, obj client.Object) error {
	name := Name(obj) // a failed read may clear obj
	if err := c.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
		return &RequestError{Verb: "get", Object: name, Err: err}
	}
	return nil
}

// List reads into list, once.
func List(ctx context.Context, c client.Reader, list client.ObjectList, opts ...client.ListOption) error {
	err := c.List(ctx, list, opts...)
	if err == nil {
		return nil
	}
	object := Kind(list)
	if ns := new(client.ListOptions).ApplyOptions(opts).Namespace; ns != "" {
		object += " in " + ns
	}
	return &RequestError{Verb: "list", Object: object, Err: err}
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
	// A client that knew the kind before gets the server's plain 404 page.
	var request *RequestError
	listed := errors.As(err, &request) && request.Verb == "list"
	return apierrors.IsNotFound(err) && (listed || apierrors.IsUnexpectedServerError(err))
}

// Absent reports whether err says that the kind exists and the object does not.
func Absent(err error) bool { return apierrors.IsNotFound(err) && !KindMissing(err) }

// Retry calls fn until it succeeds, fails for good or ctx ends. It repeats
// after a conflict, an AlreadyExists, throttling, a 5xx and a broken link, so
// fn must read before it writes. Errors of an outage go to the status line.
func Retry(ctx context.Context, fn func(context.Context) error) error {
	var health outage
	var last error
	for delay := 10 * time.Millisecond; ; delay = min(2*delay, time.Second) {
		if ctx.Err() != nil {
			if last == nil {
				return ended(ctx)
			}
			return fmt.Errorf("%w: %w", ended(ctx), last)
		}
		attempt, cancel := context.WithTimeout(ctx, requestTimeout)
		last = fn(attempt)
		cancel()
		switch {
		case last == nil:
			return nil
		case ctx.Err() != nil, raced(last):
		case health.explains(last):
			flow.Status(ctx, "retrying: "+oneLine(last.Error()))
		default:
			return last
		}
		Sleep(ctx, delay)
	}
}

// Sleep returns after d, or when ctx ends.
func Sleep(ctx context.Context, d time.Duration) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	}
}

// ended returns an error that matches both ctx.Err and the context's cause.
func ended(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, ctx.Err()) {
		return fmt.Errorf("%w (%w)", ctx.Err(), cause)
	}
	return context.Cause(ctx)
}

// outage remembers when the server was last out of reach.
type outage struct{ seen time.Time }

// explains reports whether err will pass by itself.
func (o *outage) explains(err error) bool {
	switch {
	case unreachable(err):
		o.seen = time.Now()
		return true
	case overloaded(err):
		return true
	}
	return denied(err) && !o.seen.IsZero() && time.Since(o.seen) < warmUp
}

func raced(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }

func denied(err error) bool {
	return apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) || KindMissing(err)
}

func overloaded(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		// client-go's own limiter refuses a request that it cannot start in time.
		return strings.Contains(err.Error(), "client rate limiter Wait returned an error")
	}
	code := status.Status().Code
	return code == http.StatusTooManyRequests || code == http.StatusGone || code >= http.StatusInternalServerError
}

func unreachable(err error) bool {
	var (
		untrusted *tls.CertificateVerificationError
		link      *net.OpError
		timeout   net.Error
	)
	if errors.As(err, &untrusted) {
		return false
	}
	return errors.As(err, &link) || errors.As(err, &timeout) && timeout.Timeout() ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) ||
		utilnet.IsProbableEOF(err) || utilnet.IsHTTP2ConnectionLost(err)
}

func oneLine(s string) string { return strings.Join(strings.Fields(s), " ") }
