//go:build upstream

package upstream_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/shoot"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/standin"
)

var _ = It("On provider-local, a stranger at first contact gets nothing, and the true machine is verified", inLab, patience, func(ctx context.Context) {
	l, progress := startLab(ctx), gbytes.NewBuffer()
	config, err := shoot.Load(ctx, os.DirFS(l.ConfigDir))
	Expect(err).NotTo(HaveOccurred())
	config.RESTConfig = l.Config
	machines := &config.Handover.Bootstrap
	machines.Observer = func(e flow.Event) {
		GinkgoWriter.Println(e.Task, e.Status, e.Err)
		fmt.Fprintln(progress, e.Status)
	}
	stored := func() map[string][]byte {
		return get(ctx, l.Client, &corev1.Secret{ObjectMeta: named("gardenboot-host-keys")}).Data
	}

	stranger, itsEnv := standin.NewStranger(ctx, GinkgoT())
	files := itsEnv.Machines()[0].Files()
	machines.SSH.Via, machines.Timeouts.Login = stranger, 15*time.Second
	_, err = shoot.Run(ctx, config)
	Expect(err).To(MatchError(bootstrap.ErrHostNotVerified))
	Expect(err).To(MatchError(And(ContainSubstring(ssh.FingerprintSHA256(stranger.HostKey())), ContainSubstring("another server answers"))))
	GinkgoWriter.Println(err)
	Expect(itsEnv.Machines()[0].Files()).To(Equal(files))
	Expect(itsEnv.Commands()).To(BeEmpty())
	Expect(stranger.Received()).To(And(Not(BeEmpty()), Not(ContainSubstring(string(stored()["proof_secret"])))))
	Expect(stored()).To(HaveEach(Not(HavePrefix("ssh-"))))

	machines.SSH.Via, machines.Timeouts.Login = nil, 0
	machines.Bastion = &bastion.Options{Ingress: []netip.Prefix{netip.MustParsePrefix(l.Ingress)}, Keep: true}
	result, err := shoot.Run(ctx, config)
	Expect(err).NotTo(HaveOccurred())
	Expect(result.Connector.Disconnect()).To(Succeed())
	_, host := onlyMachine(ctx, l)
	Expect(landscape.InitRunsOn(host)).To(Equal(1))
	Expect(stored()).To(ContainElement(ssh.MarshalAuthorizedKey(host.HostKeys[0])))
	Expect(string(progress.Contents())).NotTo(ContainSubstring("is not verified"))
})
