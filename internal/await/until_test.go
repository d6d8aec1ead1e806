package await_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"syscall"
	"testing/synctest"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var (
	secrets   = schema.GroupResource{Resource: "secrets"}
	refused   = &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
	forbidden = apierrors.NewForbidden(secrets, "s", errors.New("no role"))
)

// newBuilder has a tiny scheme, since each write of the fake walks all of it.
func newBuilder() *fake.ClientBuilder {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(corev1.SchemeGroupVersion, &corev1.Secret{}, &corev1.SecretList{})
	return fake.NewClientBuilder().WithScheme(scheme)
}

func secret(name string) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name}}
}

// failing answers with errs, one a call, and then with success.
func failing(errs ...error) func() error {
	return func() error {
		if len(errs) == 0 {
			return nil
		}
		err := errs[0]
		errs = errs[1:]
		return await.Explain("get", secret("s"), err)
	}
}

var _ = Describe("Until", suite.FakeClock, func() {
	wait := await.Wait{Object: "Secret ns/s", Timeout: time.Minute, Watch: []await.Source{{List: &corev1.SecretList{}, Namespace: "ns"}}}

	// start waits for the Secret s, and counts its looks.
	start := func(ctx context.Context, c client.Reader) (*atomic.Int32, chan error) {
		looks, done := new(atomic.Int32), make(chan error, 1)
		go func() {
			done <- await.Until(ctx, c, wait, func(ctx context.Context) (await.State, error) {
				defer looks.Add(1)
				err := await.Get(ctx, c, secret("s"))
				return await.State{Done: err == nil}, client.IgnoreNotFound(err)
			})
		}()
		return looks, done
	}

	It("looks on every event, far more often than it relists", func(ctx context.Context) {
		events := watch.NewRaceFreeFake()
		c := newBuilder().WithInterceptorFuncs(interceptor.Funcs{
			Watch: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) (watch.Interface, error) {
				return events, nil
			},
		}).Build()
		looks, done := start(ctx, c)
		Eventually(func() int32 { events.Modify(secret("other")); return looks.Load() }, "20s").Should(BeNumerically(">", 50))
		Expect(c.Create(ctx, secret("s"))).To(Succeed())
		events.Add(secret("s"))
		Eventually(done, "20s").Should(Receive(BeNil()))
	})

	It("drains the fake client's watch while a look is slow", func(ctx context.Context) {
		c, looks := newBuilder().Build(), 0
		Expect(await.Until(ctx, c, wait, func(ctx context.Context) (await.State, error) {
			for i := range 150 {
				Expect(c.Create(ctx, secret(fmt.Sprint("s", looks, i)))).To(Succeed())
				synctest.Wait()
			}
			looks++
			return await.State{Done: looks == 2}, nil
		})).To(Succeed())
	})

	DescribeTable("misses nothing when the watch",
		func(ctx context.Context, open func() (watch.Interface, error)) {
			var c client.Client = newBuilder().WithInterceptorFuncs(interceptor.Funcs{
				Watch: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) (watch.Interface, error) {
					return open()
				},
			}).Build()
			if open == nil {
				c = struct{ client.Client }{c}
			}
			looks, done := start(ctx, c)
			Eventually(looks.Load, "20s").Should(BeNumerically(">=", 2))
			Expect(c.Create(ctx, secret("s"))).To(Succeed())
			Eventually(done, "20s").Should(Receive(BeNil()))
		},
		Entry("is not offered", nil),
		Entry("is denied", func() (watch.Interface, error) { return nil, forbidden }),
		Entry("closes", func() (watch.Interface, error) { return watch.NewEmptyWatch(), nil }),
		Entry("expires", func() (watch.Interface, error) {
			w := watch.NewRaceFreeFake()
			w.Error(&apierrors.NewResourceExpired("too old").ErrStatus)
			return w, nil
		}),
		Entry("stays silent", func() (watch.Interface, error) { return watch.NewFake(), nil }),
	)

	run := func(ctx context.Context, next func() error) error {
		return await.Until(ctx, newBuilder().Build(), await.Wait{Object: "x", Timeout: time.Minute}, func(context.Context) (await.State, error) {
			return await.State{Done: true}, next()
		})
	}

	DescribeTable("goes on after",
		func(ctx context.Context, errs ...error) {
			next := failing(errs...)
			Expect(await.Retry(ctx, func(context.Context) error { return next() })).To(Succeed())
			Expect(run(ctx, failing(errs...))).To(Succeed())
		},
		Entry("429", apierrors.NewTooManyRequests("slow down", 1)),
		Entry("500", apierrors.NewInternalError(errors.New("etcd"))),
		Entry("a conflict", apierrors.NewConflict(secrets, "s", errors.New("changed"))),
		Entry("a restart, and the denial of a server that has not loaded its roles", refused, forbidden),
	)

	DescribeTable("fails at once, with verb and kind, when",
		func(ctx context.Context, cause error, want string) {
			next := failing(cause)
			Expect(await.Retry(ctx, func(context.Context) error { return next() })).To(MatchError(ContainSubstring(want)))
			Expect(run(ctx, failing(cause))).To(MatchError(And(ContainSubstring("get Secret ns/s"), ContainSubstring(want))))
		},
		Entry("RBAC denies", forbidden, "needs the right to get the kind Secret"),
		Entry("the kind is unknown", &meta.NoKindMatchError{}, "does not serve the kind Secret"),
		Entry("the kind was removed", apierrors.NewGenericServerResponse(404, "get", secrets, "s", "404 page not found", 0, true), "does not serve the kind Secret"),
	)

	DescribeTable("does not ask for a right when the request is forbidden by",
		func(message string) {
			cause := apierrors.NewForbidden(secrets, "s", errors.New(message))
			Expect(await.Explain("create", &corev1.Secret{}, cause)).To(MatchError(HaveSuffix(message)))
		},
		Entry("a webhook", `admission webhook "cr-deletion-protection.resources.gardener.cloud" denied the request: unconfirmed`),
		Entry("a policy", "ValidatingAdmissionPolicy 'p' with binding 'b' denied request: no"),
		Entry("a quota", "exceeded quota: q, requested: secrets=1, used: secrets=9, limited: secrets=9"),
	)

	DescribeTable("hides what may be a key in an error, and no other long word",
		func(ctx context.Context, word string, hidden bool) {
			request := await.Explain("create", secret("s"), errors.New("refused: "+word))
			waited := await.Until(ctx, newBuilder().Build(), await.Wait{Timeout: time.Second}, func(context.Context) (await.State, error) {
				return await.State{LastError: "refused: " + word}, nil
			})
			want := "refused: " + word
			if hidden {
				want = "refused: [hidden]"
			}
			Expect([]error{request, waited}).To(HaveEach(MatchError(HaveSuffix(want))))
		},
		Entry("base64", strings.Repeat("aB3+/", 12)+"==", true),
		Entry("a digest", "sha256:"+strings.Repeat("0f", 32), false),
		Entry("a token for AWS's sts decode-authorization-message", strings.Repeat("aB3", 30)+"_x-y", false),
		Entry("a resource's path", "/subscriptions/1/resourceGroups/shoot--a--b/providers/Microsoft.Compute/virtualMachines/b", false),
	)

	It("holds a hint back from the status line at first, and has it all in the timeout", func(ctx context.Context) {
		var lines []string
		ctx = flow.WithStatus(ctx, func(line string) { lines = append(lines, line) })
		codes := []gardencorev1beta1.ErrorCode{gardencorev1beta1.ErrorInfraDependencies}
		limited, cancel := context.WithCancel(ctx)
		defer cancel()
		err := await.Until(limited, newBuilder().Build(), await.Wait{Object: "Worker ns/w", Timeout: 20 * time.Second, HintAfter: 100 * time.Millisecond},
			func(context.Context) (await.State, error) {
				if len(lines) == 2 {
					cancel()
				}
				return await.State{Phase: "Create Error", LastError: "no\nsubnet", Hint: "check it", Codes: codes}, nil
			})
		Expect(lines).To(Equal([]string{
			"Create Error; last error: no subnet [ERR_INFRA_DEPENDENCIES]",
			"Create Error; last error: no subnet [ERR_INFRA_DEPENDENCIES] (check it)",
		}))
		var failed *await.WaitError
		Expect(errors.As(err, &failed)).To(BeTrue())
		Expect(failed.Codes()).To(Equal(codes))
		Expect(err).To(MatchError(context.Canceled))
		Expect(err).To(MatchError(And(HavePrefix("wait for Worker ns/w"), HaveSuffix("\n  Create Error\n  last error:\n    no\n    subnet [ERR_INFRA_DEPENDENCIES]\n  check it"))))
	})
})

var _ = DescribeTable("A busy API server is no error in a status, and leaves none behind", suite.FakeClock, func(ctx context.Context, busy error, cause string) {
	var lines []string
	ctx = flow.WithStatus(ctx, func(line string) { lines = append(lines, line) })
	request := failing(busy)
	Expect(await.Retry(ctx, func(context.Context) error { return request() })).To(Succeed())
	request = failing(busy)
	Expect(await.Until(ctx, newBuilder().Build(), await.Wait{}, func(context.Context) (await.State, error) { return await.State{Done: true}, request() })).To(Succeed())
	Expect(lines).To(Equal([]string{"retrying: get Secret ns/s: " + cause, "", "last report: get Secret ns/s: " + cause}))
},
	Entry("its webhook is slow", apierrors.NewInternalError(errors.New("failed calling webhook")), "failed calling webhook"),
	Entry("the client holds back", errors.New("client rate limiter Wait returned an error: too late"), "too late"),
	Entry("its answer breaks off", fmt.Errorf("unexpected error when reading response body. Please retry. Original error: %w", context.DeadlineExceeded), "context deadline exceeded"),
)
