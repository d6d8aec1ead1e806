package bootstrap_test

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/rest"

	"github.com/gardenboot/gardenboot/bootstrap"
)

const token = "s3cr3t-t0ken"

func kubeconfig(cluster, user string) []byte {
	return fmt.Appendf(nil, `{apiVersion: v1, kind: Config, current-context: x, contexts: [{name: x, context: {cluster: c, user: u}}],
		clusters: [{name: c, cluster: {%s}}], users: [{name: u, user: {token: %s, %s}}]}`, cluster, token, user)
}

var _ = Describe("RESTConfig", func() {
	var (
		w       *world
		machine *server
		conn    *bootstrap.Connector
	)
	BeforeEach(func() {
		w = newReadyWorld("m")
		machine = w.boot("vm-m:22")
		conn = w.run().connector()
	})

	DescribeTable("reaches the machine's own loopback, with no proxy",
		func(host, listening string, want OmegaMatcher) {
			api := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.WriteString(w, r.Header.Get("Authorization")+r.Header.Get("Impersonate-User"))
			}))
			api.Config.ErrorLog = log.New(io.Discard, "", 0)
			api.StartTLS()
			defer api.Close()
			machine.local.Store(listening, api.Listener.Addr().String())
			ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: api.Certificate().Raw}))
			config, err := conn.RESTConfig(w.ctx, "m", kubeconfig(
				fmt.Sprintf(`server: "https://%s", certificate-authority-data: %s, proxy-url: "http://127.0.0.1:1"`, host, ca), "as: other"))
			Expect(err).NotTo(HaveOccurred())
			Expect(config.Proxy(nil)).To(BeNil(), "nor one from the environment")
			web, err := rest.HTTPClientFor(config)
			Expect(err).NotTo(HaveOccurred())
			defer utilnet.CloseIdleConnectionsFor(web.Transport)

			response, err := web.Get(config.Host)
			Expect(err).To(want)
			if err == nil {
				defer response.Body.Close()
				Expect(io.ReadAll(response.Body)).To(BeEquivalentTo("Bearer " + token))
			}
		},
		Entry("on the server's port", "example.com:6443", "127.0.0.1:6443", Succeed()),
		Entry("on 443 by default", "example.com", "127.0.0.1:443", Succeed()),
		Entry("over IPv6 if need be", "example.com", "[::1]:443", Succeed()),
		Entry("or else the machine's own address", "example.com", "vm-m:443", Succeed()),
		Entry("and verifies the host name", "other.invalid", "127.0.0.1:443", MatchError(ContainSubstring("not other.invalid"))),
	)

	DescribeTable("carries an upgraded connection, as for kubectl exec", func(useDial bool) {
		api := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			stream, _, _ := http.NewResponseController(w).Hijack()
			defer stream.Close()
			fmt.Fprint(stream, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
			_, _ = io.CopyN(stream, stream, 4)
		}))
		defer api.Close()
		machine.local.Store("127.0.0.1:1", api.Listener.Addr().String())
		config, err := conn.RESTConfig(w.ctx, "m", kubeconfig(`server: "https://127.0.0.1:1"`, ""))
		Expect(err).NotTo(HaveOccurred())
		transport := api.Client().Transport.(*http.Transport)
		transport.Proxy = config.Proxy
		if useDial {
			transport.DialContext = config.Dial
		}
		request, err := http.NewRequestWithContext(w.ctx, http.MethodGet, config.Host, nil)
		Expect(err).NotTo(HaveOccurred())
		request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {"websocket"}}
		response, err := transport.RoundTrip(request)
		Expect(err).NotTo(HaveOccurred())
		defer response.Body.Close()
		Expect(io.WriteString(response.Body.(io.Writer), "ping")).To(Equal(4))
		Expect(io.ReadAll(response.Body)).To(BeEquivalentTo("ping"))
	}, Entry("for a client that ignores Dial, as those for SPDY and WebSocket do", false), Entry("for one that does not", true))

	const server = `server: "https://example.com"`
	DescribeTable("refuses, without quoting it, a kubeconfig with",
		func(data []byte, want string) {
			_, err := conn.RESTConfig(w.ctx, "m", data)
			Expect(err).To(MatchError(ContainSubstring(want)))
			Expect(err.Error() + w.transcript()).NotTo(ContainSubstring(token))
		},
		Entry("an exec plugin", kubeconfig(server, "exec: {command: "+token+"}"), "sets exec"),
		Entry("an auth provider", kubeconfig(server, "auth-provider: {name: oidc}"), "sets auth-provider"),
		Entry("file paths", kubeconfig(server+", certificate-authority: a", "client-certificate: b, client-key: c, tokenFile: d"),
			"certificate-authority, client-certificate, client-key, tokenFile"),
		Entry("a token file other than Gardener's", kubeconfig(server, "tokenFile: /etc/shadow"), "sets tokenFile"),
		Entry("a password and no scheme", kubeconfig(`server: "u:`+token+`@example.com"`, ""), "https"),
		Entry("skipped verification", kubeconfig(server+", insecure-skip-tls-verify: true", ""), "insecure-skip-tls-verify"),
		Entry("plain HTTP", kubeconfig(`server: "http://example.com"`, ""), "https"),
		Entry("a password in the URL", kubeconfig(`server: "https://u:`+token+`@example.com"`, ""), "https"),
		Entry("a broken URL", kubeconfig(`server: "https://example.com:`+token+`"`, ""), "https"),
		Entry("broken YAML", []byte("token: *"+token), "not a kubeconfig"),
		Entry("a user given twice", []byte(`{users: [{name: u, user: {token: `+token+`}}, {name: u, user: {token: `+token+`}}]}`), "not a kubeconfig"),
		Entry("nothing in it", nil, "names no context"),
	)
})
