package bootstraptest

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
)

const (
	apiServerName = "api.cluster.test"
	// healthUserAgent is what package health sends with each request.
	healthUserAgent = "gardenboot-health"
)

// ServeAPI serves h with TLS on a port of the machine's loopback, as a stand-in
// for a kube-apiserver. It returns a kubeconfig for
// bootstrap.Connector.RESTConfig. A request without that kubeconfig's token
// gets 401. If the port is in use, the test fails.
//
// The requests of package health, and so the handover's, do not reach h. To them
// the cluster is healthy, with a Node for each machine that serves an API or has
// called [Machine.Join], unless [Env.FailCluster] says otherwise. If h is nil, all
// requests get those answers.
func (m *Machine) ServeAPI(port int, h http.Handler) (kubeconfig []byte) {
	kubeconfig, err := m.serveAPI(port, h)
	if err != nil {
		m.env.fail("serve an API: %v", err)
	}
	return kubeconfig
}

func (m *Machine) serveAPI(port int, h http.Handler) ([]byte, error) {
	_, key, _ := ed25519.GenerateKey(nil) // the default source never fails
	certificate, err := cert.NewSelfSignedCACert(cert.Config{CommonName: apiServerName, NotBefore: time.Now().Add(-time.Hour)}, key)
	if err != nil {
		return nil, err
	}
	listener, err := m.Listen(port)
	if err != nil {
		return nil, err
	}
	m.apiPorts.Store(port, true)
	m.servesAPI.Store(true)
	m.Join()
	token := rand.Text()
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate.Raw}, PrivateKey: key}}},
		ErrorLog:  log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case m.refuses(port):
				panic(http.ErrAbortHandler) // ends a connection from before the fault
			case r.Header.Get("Authorization") != "Bearer "+token:
				http.Error(w, "Unauthorized", http.StatusUnauthorized)
			case h == nil, r.UserAgent() == healthUserAgent:
				m.env.serveCluster(w, r)
			default:
				h.ServeHTTP(w, r)
			}
		}),
	}
	m.env.serving.Go(func() {
		_ = server.ServeTLS(listener, "", "") // until the machine ends
		_ = server.Close()
	})

	const name = "admin"
	return clientcmd.Write(clientcmdapi.Config{
		CurrentContext: name,
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Clusters: map[string]*clientcmdapi.Cluster{name: {
			Server:                   fmt.Sprintf("https://%s:%d", apiServerName, port),
			CertificateAuthorityData: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}),
		}},
	})
}
