package sshconfig_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

func TestMain(m *testing.M) {
	sandbox.EnterTest()
	suite.Main(m)
}

func TestSSHConfig(t *testing.T) { suite.Run(t, "sshconfig") }

// Every spec has an empty home, and no agent.
var _ = BeforeEach(func() {
	GinkgoT().Setenv("HOME", GinkgoT().TempDir())
	GinkgoT().Setenv("SSH_AUTH_SOCK", "")
})

// save writes a file under ~/.ssh and returns its path.
func save(name, content string) string {
	GinkgoHelper()
	path := filepath.Join(os.Getenv("HOME"), ".ssh", name)
	Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
	Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	return path
}

func openSSH(ctx context.Context, program string, args ...string) string {
	GinkgoHelper()
	path, err := tools.Find(tools.SSH, program)
	Expect(err).NotTo(HaveOccurred())
	out, err := exec.CommandContext(ctx, path, args...).CombinedOutput()
	Expect(err).NotTo(HaveOccurred(), string(out))
	return string(out)
}
