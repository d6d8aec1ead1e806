package cli

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("A bootstrap kubeconfig with the oidc auth-provider", func() {
	idToken := func(expiry int64) string {
		return "e30." + base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, `{"exp":%d}`, expiry)) + ".unsigned"
	}
	expired, fresh := idToken(1), idToken(1<<34)

	DescribeTable("logs in, and afterwards holds the current tokens", func(stored, wantRefreshToken string) {
		mux := http.NewServeMux()
		server := httptest.NewTLSServer(mux) // both the issuer and the API server
		DeferCleanup(server.Close)
		reply := func(path, body string, allowed func(*http.Request) bool) {
			mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
				if !allowed(r) {
					w.WriteHeader(http.StatusUnauthorized)
					return
				}
				w.Header().Set("Content-Type", "application/json")
				fmt.Fprint(w, body)
			})
		}
		loggedIn := func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+fresh }
		reply("/.well-known/openid-configuration", `{"token_endpoint": "`+server.URL+`/token"}`, func(*http.Request) bool { return true })
		reply("/token", `{"access_token": "unused", "refresh_token": "second", "id_token": "`+fresh+`"}`, func(r *http.Request) bool { return r.FormValue("refresh_token") == "first" })
		reply("/api", `{"versions": ["v1"]}`, loggedIn)
		reply("/apis", `{}`, loggedIn)
		reply("/api/v1", `{"groupVersion": "v1", "resources": [{"name": "secrets", "kind": "Secret", "namespaced": true}]}`, loggedIn)
		reply("/api/v1/namespaces/default/secrets/kubeconfig", `{"apiVersion": "v1", "kind": "Secret", "data": {"kubeconfig": "c3RvcmVk"}}`, loggedIn)

		ca := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
		kubeconfig := writeFile(GinkgoT().TempDir()+"/kubeconfig", fmt.Sprintf(`
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: %[1]q, certificate-authority-data: %[2]s}}]
users:
- name: a
  user:
    auth-provider:
      name: oidc
      config: {idp-issuer-url: %[1]q, idp-certificate-authority-data: %[2]s, client-id: tool, id-token: %[3]s, refresh-token: first}
`, server.URL, ca, stored))

		Expect(finish(start(os.Args[0], "kubeconfig", "-k", kubeconfig))).To(Equal(outcome{Stdout: "stored"}))
		Expect(os.ReadFile(kubeconfig)).To(And(ContainSubstring(fresh), ContainSubstring("refresh-token: "+wantRefreshToken)))
	},
		Entry("with a valid token", fresh, "first"),
		Entry("with an expired one", expired, "second"),
	)
})
