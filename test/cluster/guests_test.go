//go:build vm

package cluster_test

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/test/rig/vm"
)

// newGuests returns two guests that are off.
func newGuests() (first, second *vm.Guest) {
	GinkgoHelper()
	first, second, err := vm.NewKubeadmPair(GinkgoT().TempDir(), "first", "second")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(first.PowerOff)
	DeferCleanup(second.PowerOff)
	return first, second
}

// waitForBoot waits until the user data has run. On a busy host that takes longer
// than a login would wait.
func waitForBoot(ctx context.Context, guest *vm.Guest) {
	GinkgoHelper()
	Eventually(ctx, guest.Console).WithTimeout(20 * time.Minute).Should(MatchRegexp(`Cloud-init v\. \S+ finished`))
}

// startProxy returns the URL of an HTTP proxy that leads only to the guests' sshd.
// guestAt returns the guest that a host name or an IP stands for, or nil.
func startProxy(guestAt func(host string) *vm.Guest) string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		guest := guestAt(r.URL.Hostname())
		if guest == nil {
			http.Error(w, "no such guest", http.StatusForbidden)
			return
		}
		far, err := net.Dial("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(guest.Port)))
		if err != nil {
			http.Error(w, "the guest is off", http.StatusBadGateway)
			return
		}
		defer far.Close()
		near, buffered, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() {
			_, _ = io.Copy(far, buffered)
			_ = far.Close()
		}()
		_, _ = io.Copy(near, far)
	}))
	DeferCleanup(proxy.Close)
	return proxy.URL
}

// explainFailure prints what a guest has to say, if the spec has failed.
func explainFailure(ctx context.Context, t tool, machine string, guest *vm.Guest) {
	if !CurrentSpecReport().Failed() {
		return
	}
	GinkgoWriter.Printf("The console of %s:\n%s\n", guest.PrivateIP, guest.Console())
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	t.run(ctx, "exec --sudo "+machine, "--", "journalctl", "--unit", "kubelet", "--lines", "30", "--output", "cat")
}
