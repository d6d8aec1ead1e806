//go:build linux

package sandbox_test

import (
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("Enter", Label("real", "namespaces"), func() {
	// start runs this binary as a program that enters a sandbox. Covering /run makes it take itself for outside.
	start := func() *gexec.Session {
		GinkgoHelper()
		self, err := os.Executable()
		Expect(err).NotTo(HaveOccurred())
		cmd := exec.Command("unshare", "--mount", "sh", "-c", `mount -n -t tmpfs tmpfs /run && exec "$0"`, self)
		cmd.Env = append(os.Environ(), programEnv+"=true", "GARDENBOOT_SANDBOX="+string(sandbox.Current()))
		sandbox.Detach(cmd)
		session, err := gexec.Start(cmd, GinkgoWriter, GinkgoWriter)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { session.Kill().Wait("30s") })
		Eventually(session, "60s").Should(gbytes.Say("ready"))
		Eventually(commandLines, "30s").Should(ContainElement(leftover))
		return session
	}

	DescribeTable("passes a signal on once, returns the exit code, and leaves no process",
		func(sign int) {
			session := start()
			Expect(syscall.Kill(sign*session.Command.Process.Pid, syscall.SIGINT)).To(Succeed())
			Eventually(session, "30s").Should(gexec.Exit(41))
			Expect(commandLines()).NotTo(ContainElement(leftover))
		},
		Entry("sent to the process", 1),
		Entry("sent to its group, like Ctrl-C", -1),
	)

	It("leaves no process after SIGKILL", func() {
		start().Kill()
		Eventually(commandLines, "30s", 50*time.Millisecond).ShouldNot(ContainElement(leftover))
	})

	It("leaves the program no network but loopback", func() {
		Expect(net.Interfaces()).To(ConsistOf(HaveField("Name", "lo")))
	})
})
