package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

const adminKubeconfig = "/etc/kubernetes/admin.conf"

// asTool makes the test binary the command itself.
const asTool = "GARDENBOOT_TEST_AS_TOOL"

func TestMain(m *testing.M) {
	if os.Getenv(asTool) != "" {
		os.Exit(Main(nil))
	}
	landscape.EnterTest()
	suite.Main(m)
}

func TestTool(t *testing.T) {
	SetDefaultEventuallyTimeout(3 * time.Minute)
	suite.Run(t, "gardenboot")
}

// outcome is what a run of the command leaves.
type outcome struct {
	Code           int
	Stdout, Stderr string
}

func succeedWith(stdout OmegaMatcher) OmegaMatcher {
	return Satisfy(func(o outcome) bool { ok, _ := stdout.Match(o.Stdout); return ok && o.Code == 0 })
}

func succeed() OmegaMatcher { return succeedWith(ContainSubstring("")) }

// failWith also finds a text that the tool has broken into several lines.
func failWith(code int, text string) OmegaMatcher {
	unfold := strings.NewReplacer("\n      ", " ", "\n    ", " ").Replace
	return Satisfy(func(o outcome) bool { return o.Code == code && strings.Contains(unfold(o.Stderr), unfold(text)) })
}

func writeFile(path, content string) string {
	GinkgoHelper()
	Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
	Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
	return path
}
