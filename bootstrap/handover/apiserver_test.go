package handover_test

import (
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"io"
	"log"
	"math/big"
	"net/http"
	"time"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
)

// The specs compare and edit the kubeconfig that init leaves. So this one is the
// same in all of them, which that of bootstraptest.FoundCluster is not.
var (
	apiCertificate = newAPICertificate()
	kubeconfig     = `{"apiVersion": "v1", "kind": "Config", "current-context": "a",
"contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
"clusters": [{"name": "a", "cluster": {"server": "https://api.root.example", "certificate-authority-data": "` +
		base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: apiCertificate.Certificate[0]})) + `"}}],
"users": [{"name": "a", "user": {"token": "hunter2-token"}}]}`
)

func newAPICertificate() tls.Certificate {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{"api.root.example"}, NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(1, 0, 0)}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		panic(err)
	}
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}
}

// serveReadyCluster starts the API server that kubeconfig names, unless it runs already.
func serveReadyCluster(m *bootstraptest.Machine) {
	listener, err := m.Listen(443)
	if err != nil {
		return
	}
	server := &http.Server{
		TLSConfig: &tls.Config{Certificates: []tls.Certificate{apiCertificate}},
		ErrorLog:  log.New(io.Discard, "", 0),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = io.WriteString(w, `{"items": [{"metadata": {"name": "first"}, "status": {"conditions": [{"type": "Ready", "status": "True"}]}}]}`)
		}),
	}
	go func() {
		_ = server.ServeTLS(listener, "", "") // until the machine ends
		_ = server.Close()
	}()
}
