package sshtarget_test

import (
	"bytes"
	"context"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("The extra logins of large uploads", Label("real", "namespaces"), func() {
	var (
		host  *sandbox.Host
		proxy *faultproxy.Proxy
		conn  *sshtarget.Conn
	)
	BeforeEach(func(ctx context.Context) {
		host, proxy = startHost(ctx, sandbox.HostOptions{Settings: []string{"PerSourcePenalties yes"}}), newProxy()
		proxy.SetRoundTrip(50 * time.Millisecond)
		conn = connect(ctx, host, via(proxy))
	})
	large := func(ctx context.Context) error {
		return conn.Upload(ctx, "f", bytes.NewReader(make([]byte, 16<<20)), sshtarget.UploadOptions{NoFlush: true})
	}
	// brief ends soon after it has started the logins.
	brief := func(ctx context.Context) error {
		return conn.Upload(ctx, "f", plain(bytes.NewReader(make([]byte, 7<<20))), sshtarget.UploadOptions{NoFlush: true})
	}

	It("are finished although the upload ends first, and serve the next one", patience, func(ctx context.Context) {
		for range 4 {
			Expect(brief(ctx)).To(Succeed())
		}
		Eventually(func() int { return timesLogged(host, "Accepted publickey") }, "10s").Should(Equal(4))
		Expect(large(ctx)).To(Succeed())
		Expect(proxy.Connections()).To(Equal(4))
		Expect(host.Log()).NotTo(ContainSubstring("penalty"))

		Expect(conn.Close()).To(Succeed())
		Eventually(proxy.Open).Should(BeZero())
	})

	It("are finished although the Conn is closed first", patience, func(ctx context.Context) {
		Expect(brief(ctx)).To(Succeed())
		Expect(conn.Close()).To(Succeed())
		Eventually(proxy.Open).Should(BeZero())
		Eventually(func() int { return timesLogged(host, "Accepted publickey") }, "10s").Should(Equal(4))
	})

	It("are three for any number of uploads at once, and are made again after a drop", patience, func(ctx context.Context) {
		var results []<-chan error
		for range 3 {
			results = append(results, inBackground(func() error { return large(ctx) }))
		}
		for _, result := range results {
			Expect(<-result).To(Succeed())
		}
		Expect(proxy.Connections()).To(Equal(4))

		proxy.Cut()
		Eventually(func() error { return conn.Command("true").Run(ctx) }).Should(Succeed())
		Expect(large(ctx)).To(Succeed())
		Eventually(proxy.Connections).Should(Equal(8))
	})

	It("do not get our address locked out when the key has been removed", patience, func(ctx context.Context) {
		inspect(ctx, host, "mv .ssh/authorized_keys removed")
		for range 3 {
			Expect(large(ctx)).To(Succeed())
		}
		Eventually(proxy.Open).Should(Equal(1))
		Expect(proxy.Connections()).To(Equal(4))
		Expect(timesLogged(host, "authenticating user")).To(BeNumerically("<=", 2))

		inspect(ctx, host, "mv removed .ssh/authorized_keys")
		Expect(tryLogin(ctx, targetOf(host), configFor(host))).To(Succeed())
	})
})
