//go:build vm

package vm_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/vm"
)

// eagerImage stands ahead of our user data, and plays an image that lets us in
// too early. Once the test says so, cloud-init replaces the host keys.
const eagerImage = `#!/bin/sh
useradd -m -p '*' gardener
echo 'gardener ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/early
mkdir /home/gardener/.ssh
echo '%s' >/home/gardener/.ssh/authorized_keys
systemctl start ssh
until [ -e /tmp/go-on ]; do sleep 2; done
cloud-init single --name ssh --frequency always
`

var _ = Describe("First contact with a guest", Ordered, ContinueOnFailure, func() {
	var (
		guest    *vm.Guest
		config   bootstrap.Config
		progress *gbytes.Buffer
		verified ssh.PublicKey
	)
	secret := func(ctx context.Context, name string) *corev1.Secret {
		GinkgoHelper()
		var s corev1.Secret
		Expect(config.Client.Get(ctx, client.ObjectKey{Namespace: config.Worker.Namespace, Name: name}, &s)).To(Succeed())
		return &s
	}
	// logIn returns the machine as root, in a run of its own.
	logIn := func(ctx context.Context) (*sshtarget.Conn, error) {
		connector, err := bootstrap.Run(ctx, config)
		if err != nil {
			return nil, err
		}
		DeferCleanup(connector.Disconnect)
		conn, err := connector.Connect(ctx, connector.Machines()[0].Name)
		if err != nil {
			return nil, err
		}
		return conn.Sudo(), nil
	}

	BeforeAll(func(ctx context.Context) {
		var err error
		guest, _, err = vm.NewPair(GinkgoT().TempDir(), "machine", "unused")
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(guest.PowerOff)
		config, progress = bootstraptest.New(GinkgoT(), bootstraptest.Options{}).Config, gbytes.NewBuffer()
		config.Worker.Spec.Pools[0].UserDataSecretRef = corev1.SecretKeySelector{}
		steps, err := handover.NewSteps(handover.Config{Bootstrap: config, SkipMigration: true})
		Expect(err).NotTo(HaveOccurred())
		Expect(steps.DeployCompanions(ctx)).To(Succeed())
		config, err = steps.BootstrapConfig(ctx)
		Expect(err).NotTo(HaveOccurred())
		config.Bastion, config.SSH.Via, config.SSH.DialTimeout, config.Timeouts.Login = nil, portOf{guest}, time.Minute, 20*time.Minute
		config.Observer = func(e flow.Event) {
			GinkgoWriter.Println(e.Task, e.Status, e.Err)
			fmt.Fprintln(progress, e.Status)
		}
		userData := fmt.Appendf(nil, eagerImage, ssh.MarshalAuthorizedKey(config.SSH.Signers[0].PublicKey()))
		Expect(guest.Create(ctx, append(userData, secret(ctx, "gardenboot-user-data").Data["userData"]...))).To(Succeed())
	}, patience)
	AfterEach(func() {
		if CurrentSpecReport().Failed() {
			GinkgoWriter.Printf("The console:\n%s\n", guest.Console())
		}
		Expect(string(progress.Contents())).NotTo(ContainSubstring("is not verified"))
	})

	It("waits out an early sshd, and verifies the key that cloud-init then makes", patience, func(ctx context.Context) {
		done := make(chan *sshtarget.Conn, 1)
		go func() {
			defer GinkgoRecover()
			defer close(done)
			root, err := logIn(ctx)
			Expect(err).NotTo(HaveOccurred())
			done <- root
		}()
		Eventually(ctx, progress).WithTimeout(20 * time.Minute).Should(gbytes.Say("has not proved.*no secret from the user data"))

		direct := config.SSH
		direct.HostKeys = sshtarget.KnownHostsFile(filepath.Join(GinkgoT().TempDir(), "known_hosts"))
		early, err := sshtarget.Wait(ctx, sshtarget.Target{Name: "machine", Addrs: []string{guest.PrivateIP}}, direct)
		Expect(err).NotTo(HaveOccurred())
		defer early.Close()
		run(ctx, early, "touch /tmp/go-on")

		root := <-done
		Expect(root).NotTo(BeNil())
		verified = root.HostKey()
		Expect(verified.Marshal()).NotTo(Equal(early.HostKey().Marshal()))
		Expect(secret(ctx, "gardenboot-host-keys").Data).To(ContainElement(ssh.MarshalAuthorizedKey(verified)))
		// The next boot is much quicker without cloud-init.
		run(ctx, root, "until [ -s /var/lib/gardenboot-login-made ]; do sleep 1; done; touch /etc/cloud/cloud-init.disabled && sync")
	})

	It("knows it after a reboot", patience, func(ctx context.Context) {
		powerCycle(guest)
		root, err := logIn(ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(root.HostKey().Marshal()).To(Equal(verified.Marshal()))
	})

	It("does not bring back a removed login key when the user data runs again", patience, func(ctx context.Context) {
		root, err := logIn(ctx)
		Expect(err).NotTo(HaveOccurred())
		script := root.Shell(`cd /home/gardener/.ssh && mv authorized_keys aside && sh 2>/dev/null && ls; mv aside authorized_keys`)
		script.Stdin = strings.NewReader(string(secret(ctx, "gardenboot-user-data").Data["userData"]))
		Expect(script.Output(ctx)).To(BeEquivalentTo("aside\n"))
	})

	It("refuses a key that cloud-init makes later, and verifies it once the old one is forgotten", patience, func(ctx context.Context) {
		root, err := logIn(ctx)
		Expect(err).NotTo(HaveOccurred())
		run(ctx, root, "cloud-init single --name ssh --frequency always && systemctl restart ssh")
		Expect(logIn(ctx)).Error().To(MatchError(sshtarget.ErrHostKeyMismatch))

		store := secret(ctx, "gardenboot-host-keys")
		for name := range store.Data {
			if !strings.HasPrefix(name, "proof_") {
				delete(store.Data, name)
			}
		}
		Expect(config.Client.Update(ctx, store)).To(Succeed())
		root, err = logIn(ctx)
		Expect(err).NotTo(HaveOccurred())
		Expect(root.HostKey().Marshal()).NotTo(Equal(verified.Marshal()))
	})
})
