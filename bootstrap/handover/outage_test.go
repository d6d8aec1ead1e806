package handover_test

import (
	"context"
	"net"
	"net/url"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

// downClient fails each read as a client does whose API server is down.
type downClient struct{ client.Client }

func (c downClient) Get(ctx context.Context, _ client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	return c.List(ctx, nil)
}

func (downClient) List(context.Context, client.ObjectList, ...client.ListOption) error {
	return &url.Error{Op: "Get", URL: "https://127.0.0.1:6443", Err: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}}
}

var _ = Describe("With the API server down", suite.FakeClock, func() {
	It("calls without a deadline give up, and name the server", func() {
		ctx, c, namesServer := context.Background(), downClient{}, MatchError(ContainSubstring("127.0.0.1:6443"))
		Expect(handover.Kubeconfig(ctx, c, "ns")).Error().To(namesServer)
		Expect(handover.ReadRecord(ctx, c, "ns")).Error().To(namesServer)
		Expect(handover.SSHKey(ctx, c, "ns")).Error().To(namesServer)
		Expect(bastion.ReadAccess(ctx, c, "ns", "b")).Error().To(namesServer)
		Expect(bastion.List(ctx, c, "ns")).Error().To(namesServer)
		Expect(bastion.Remove(ctx, c, "ns", "b")).To(namesServer)
	})
})
