package await_test

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/url"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("With the API server down", suite.FakeClock, func() {
	down := func(context.Context) error {
		return await.Explain("get", secret("s"), &url.Error{Op: "Get", URL: "https://127.0.0.1:6443", Err: refused})
	}

	It("Retry gives up after 30 s, or at its context's deadline if there is one", func(ctx context.Context) {
		started := time.Now()
		Expect(await.Retry(context.Background(), down)).To(And(MatchError(context.DeadlineExceeded), MatchError(ContainSubstring("127.0.0.1:6443"))))
		Expect(time.Since(started)).To(Equal(30 * time.Second))

		ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
		defer cancel()
		started = time.Now()
		Expect(await.Retry(ctx, down)).To(MatchError(context.DeadlineExceeded))
		Expect(time.Since(started)).To(Equal(2 * time.Minute))
	})

	It("a single request does not wait for ever for its answer", func() {
		silent := newBuilder().WithInterceptorFuncs(interceptor.Funcs{
			List: func(ctx context.Context, _ client.WithWatch, _ client.ObjectList, _ ...client.ListOption) error {
				<-ctx.Done()
				return ctx.Err()
			},
		}).Build()
		Expect(await.List(context.Background(), silent, &corev1.SecretList{})).To(MatchError(context.DeadlineExceeded))
	})
})

// clientFor returns a real client that needs no discovery.
func clientFor(config *rest.Config) client.Client {
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Secret"), meta.RESTScopeNamespace)
	c, err := client.New(config, client.Options{Mapper: mapper})
	Expect(err).NotTo(HaveOccurred())
	return c
}

var _ = It("A request that was sent and never answered names the server", func(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { cancel(); <-r.Context().Done() }))
	defer server.Close()
	Expect(await.Get(ctx, clientFor(&rest.Config{Host: server.URL}), secret("s"))).To(MatchError(ContainSubstring(server.URL)))
})

var _ = DescribeTable("A final refusal is not retried, and names the server",
	func(ctx context.Context, code int, arrange func(*httptest.Server, *rest.Config), want string) {
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }))
		server.Config.ErrorLog = log.New(io.Discard, "", 0)
		defer server.Close()
		address := server.Listener.Addr().String()
		config := &rest.Config{Host: "https://" + address, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
		arrange(server, config)
		c := clientFor(config)

		requests := 0
		get := func(ctx context.Context) error { requests++; return await.Get(ctx, c, secret("s")) }
		Expect([]error{
			await.Retry(ctx, get),
			await.Until(ctx, c, await.Wait{}, func(ctx context.Context) (await.State, error) { return await.State{}, get(ctx) }),
		}).To(HaveEach(MatchError(And(ContainSubstring(address), ContainSubstring(want)))))
		Expect(requests).To(Equal(2))
	},
	Entry("401", 401, func(s *httptest.Server, _ *rest.Config) { s.StartTLS() }, "credentials", SpecTimeout(20*time.Second)),
	Entry("403 over HTTP/2", 403, func(s *httptest.Server, _ *rest.Config) { s.EnableHTTP2 = true; s.StartTLS() }, "needs the right", SpecTimeout(20*time.Second)),
	Entry("an unknown certificate authority", 200, func(s *httptest.Server, c *rest.Config) { c.Insecure = false; s.StartTLS() }, "x509", SpecTimeout(20*time.Second)),
	Entry("no client certificate", 200, func(s *httptest.Server, _ *rest.Config) {
		// TLS 1.3 refuses after the handshake, where the alert races with a reset.
		s.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert, MaxVersion: tls.VersionTLS12}
		s.StartTLS()
	}, "remote error: tls", SpecTimeout(20*time.Second)),
	Entry("a server without TLS", 200, func(s *httptest.Server, _ *rest.Config) { s.Start() }, "HTTP response to HTTPS client", SpecTimeout(20*time.Second)),
)
