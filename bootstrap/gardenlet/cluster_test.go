package gardenlet

import (
	"context"
	"net/http"
	"net/http/httptest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
)

var _ = Describe("a target", func() {
	DescribeTable("that never answers is given up when the context ends",
		func(ctx context.Context, call func(context.Context, Config) error) {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				cancel()
				<-r.Context().Done()
			}))
			defer server.Close()
			c := validConfig()
			c.Garden.CAData, c.Target = nil, &rest.Config{Host: server.URL}
			Expect(call(ctx, c)).To(MatchError(context.Canceled))
		},
		// Less than the 32 s after which client-go gives up discovery by itself.
		Entry("by Deploy", func(ctx context.Context, c Config) error { _, err := Deploy(ctx, c); return err }, SpecTimeout(25*time.Second)),
		Entry("by Wait", Wait, SpecTimeout(25*time.Second)),
	)

	It("with a broken key is a wrong Config", func(ctx context.Context) {
		c := Config{Target: &rest.Config{Host: "https://127.0.0.1:1", TLSClientConfig: rest.TLSClientConfig{CertData: []byte("x"), KeyData: []byte("x")}}}
		Expect(Wait(ctx, c)).To(And(MatchError(ErrInvalidConfig), MatchError(ContainSubstring("Target: "))))
	})
})
