package interop_test

import (
	"context"
	"io"
	"net/http"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/client-go/transport/websocket"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
)

// The root module cannot import these clients without new requirements.
var _ = It("takes client-go's SPDY and WebSocket clients through the tunnel of RESTConfig", func(ctx context.Context) {
	env := bootstraptest.New(GinkgoT(), bootstraptest.Options{})
	connector, err := bootstrap.Run(ctx, env.Config)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(connector.Disconnect)
	machine, upgrades := env.Machines()[0], make(chan string, 2)
	config, err := connector.RESTConfig(ctx, machine.Name, machine.ServeAPI(6443, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		upgrades <- r.Header.Get("Upgrade")
		w.Header().Set("Connection", "close")
		http.Error(w, "no such pod", http.StatusNotFound)
	})))
	Expect(err).NotTo(HaveOccurred())
	url, _, err := rest.DefaultServerUrlFor(config)
	Expect(err).NotTo(HaveOccurred())

	overSPDY, _, err := spdy.RoundTripperFor(config)
	Expect(err).NotTo(HaveOccurred())
	response, err := (&http.Client{Transport: overSPDY}).Get(url.String())
	Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	Expect(io.ReadAll(response.Body)).To(ContainSubstring("no such pod"))
	Expect(upgrades).To(Receive(Equal("SPDY/3.1")))

	overWebSocket, _, err := websocket.RoundTripperFor(config)
	Expect(err).NotTo(HaveOccurred())
	Expect((&http.Client{Transport: overWebSocket}).Get(url.String())).Error().To(MatchError(ContainSubstring("no such pod")))
	Expect(upgrades).To(Receive(Equal("websocket")))
})
