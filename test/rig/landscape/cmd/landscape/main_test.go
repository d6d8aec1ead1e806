//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"github.com/onsi/gomega/gexec"

	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

const commandEnv = "LANDSCAPE_TEST_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(commandEnv) != "" {
		main()
	}
	landscape.EnterTest()
	suite.Main(m)
}

func TestCommand(t *testing.T) {
	SetDefaultEventuallyTimeout(3 * time.Minute)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	suite.Run(t, "landscape command")
}

func processes() (names []string) {
	files, _ := filepath.Glob("/proc/[0-9]*/comm")
	for _, file := range files {
		if name, err := os.ReadFile(file); err == nil {
			names = append(names, strings.TrimSpace(string(name)))
		}
	}
	return names
}

var _ = Describe("The command", Label("real", "namespaces"), func() {
	// Covering /run makes the command take itself for outside, and make a sandbox within ours.
	start := func(args ...string) *gexec.Session {
		GinkgoHelper()
		self, err := os.Executable()
		Expect(err).NotTo(HaveOccurred())
		cmd := exec.Command("unshare", append([]string{"--mount", "sh", "-c", `mount -n -t tmpfs tmpfs /run && exec "$0" "$@"`, self}, args...)...)
		cmd.Env = append(os.Environ(), commandEnv+"=true", "GARDENBOOT_SANDBOX="+string(sandbox.Current()))
		sandbox.Detach(cmd)
		session, err := gexec.Start(cmd, GinkgoWriter, GinkgoWriter)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { session.Kill().Wait() })
		return session
	}
	ctrlC := func(session *gexec.Session, code int) {
		GinkgoHelper()
		Expect(syscall.Kill(-session.Command.Process.Pid, syscall.SIGINT)).To(Succeed())
		Eventually(session).Should(gexec.Exit(code))
		Expect(processes()).NotTo(ContainElement(MatchRegexp("etcd|kube-apiserver|machine-control")))
	}

	It("hands the program its files, and keeps the cluster up while it cleans up after Ctrl-C", func() {
		session := start("--", "bash", "-c", `set -e
			grep -c 'minimum: 3' "$1"; grep -c 'BEGIN OPENSSH' "$2"
			server=$(sed -n 's|.*server: https://\([^/]*\).*|\1|p' "$3")
			trap 'sleep 0.5; exec 3<>/dev/tcp/${server/://}; echo cleaned up; exit 7' INT
			echo "ready $4"; while sleep 0.1; do :; done`, "bash", "{worker}", "{ssh-key}", "{kubeconfig}", "{ingress}")
		Eventually(session).Should(gbytes.Say("1\n1\nready 198.18.0.1/32\n"))
		ctrlC(session, 7)
		Expect(session).To(gbytes.Say("cleaned up"))
	})

	It("runs the demo, in which a self-managed machine joins", func() {
		const example = "../../../../../examples/installer"
		session := start("-machines=1", "-self-managed", "--", "go", "run", example, "--kubeconfig", "{kubeconfig}", "--worker", "{worker}",
			"--ssh-key", "{ssh-key}", "--ingress", "{ingress}", "--manifests", example+"/manifests", "--inventory", "{inventory}")
		Eventually(session).Should(gexec.Exit(0))
		Expect(session).To(gbytes.Say(`Node metal-1 of machine metal-1: set addresses .* removed the uninitialized taint\n`))
		Expect(session).To(gbytes.Say(`is approved: client certificate .*\n.* is approved: serving certificate for node metal-1`))
		Expect(session.Err).To(gbytes.Say(`(?s)logged in as system:node:metal-1 .* got a serving certificate for \[metal-1\]`))
		Expect(string(session.Out.Contents())).NotTo(MatchRegexp(`retrying: .*(\[\+\]|…)`), "a retry's error must be short at its source")
	})

	It("runs the tutorial's installer", func() {
		session := start("-machines=1", "--", "env", "WORKER={worker}", "SSH_KEY={ssh-key}", "INGRESS={ingress}", "go", "run", "../../../../../examples/tutorial")
		Eventually(session).Should(gexec.Exit(0))
		Expect(session).To(gbytes.Say(`^\[\S+\] Welcome to control-plane\n$`))
	})

	It("leaves nothing after Ctrl-C while it starts", func() {
		session := start("--", "true")
		Eventually(processes).Should(ContainElement("etcd"))
		ctrlC(session, interrupted)
	})

	It("stays up without a program, and prints a command that reaches it", func() {
		session := start()
		Eventually(session).Should(gbytes.Say("Ctrl-C here"))
		_, join, _ := strings.Cut(string(session.Out.Contents()), "there:\n\n")
		join, _, _ = strings.Cut(join, "\n")
		args := append(strings.Fields(join), "sh", "-c", "kubectl get cluster $NAMESPACE -o name")
		Expect(exec.Command(args[0], args[1:]...).CombinedOutput()).To(ContainSubstring("cluster.extensions.gardener.cloud/shoot--dev--demo"))
		ctrlC(session, 0)
	})
})
