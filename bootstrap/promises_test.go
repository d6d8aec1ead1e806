package bootstrap_test

import (
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The package", suite.FakeClock, func() {
	It("imports nothing of Gardener's root module, Helm, MCM's controllers or a test framework", Label("slow"), suite.RealClock, func() {
		out, err := exec.Command("go", "list", "-deps", "-f", "{{.ImportPath}} {{with .Module}}{{.Path}}{{end}}", ".").Output()
		Expect(err).NotTo(HaveOccurred())
		deps := strings.Split(strings.TrimSpace(string(out)), "\n")
		Expect(deps).To(ContainElement(HaveSuffix(" github.com/gardener/gardener/pkg/apis")))
		Expect(deps).NotTo(ContainElement(Or(
			HaveSuffix(" github.com/gardener/gardener"),
			HavePrefix("helm.sh/"),
			And(HaveSuffix("/machine-controller-manager"), Not(ContainSubstring("/pkg/apis/"))),
			MatchRegexp(`^(github.com/onsi/|github.com/stretchr/|go.uber.org/(goleak|mock))|/envtest|/client/fake|/test/rig/`),
		)))
	})

	DescribeTable("lets no key into an error, an event or the log when",
		func(fail func(*world)) {
			w := newReadyWorld("m")
			w.useBastion()
			_, private, err := ed25519.GenerateKey(nil)
			Expect(err).NotTo(HaveOccurred())
			signer, err := ssh.NewSignerFromKey(private)
			Expect(err).NotTo(HaveOccurred())
			w.config.SSH.Signers, w.config.Timeouts.Login, w.config.Timeouts.Bastion = []ssh.Signer{signer}, brief, 3*brief
			w.config.Bastion.KeepOnFailure = true
			fail(w)
			run := w.run()
			w.answer(theBastion(), "Create", "Succeeded")
			said := fmt.Sprintf("%+v\n%s", run.failure(), w.transcript())
			Expect(said).To(ContainSubstring("deadline exceeded"))

			keys, b := &corev1.Secret{ObjectMeta: named("gardenboot-bastion-root")}, theBastion()
			Expect(w.get(keys)).To(Succeed())
			Expect(w.get(b)).To(Succeed())
			secrets := [][]byte{private.Seed()[:30], b.Spec.UserData}
			for _, key := range keys.Data {
				secrets = append(secrets, key, []byte(strings.Split(string(key), "\n")[3]))
			}
			Expect(len(secrets)).To(BeNumerically(">=", 4))
			for _, secret := range secrets {
				for _, form := range []string{string(secret), base64.StdEncoding.EncodeToString(secret), fmt.Sprintf("%x", secret), strings.Trim(fmt.Sprintf("%d", secret), "[]")} {
					Expect(said).NotTo(ContainSubstring(form))
				}
			}
		},
		Entry("a machine refuses the login", func(*world) {}),
		Entry("the bastion shows a wrong host key", func(w *world) { w.config.Bastion.HostKeys = nil }),
	)
})
