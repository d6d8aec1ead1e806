package main

import (
	"context"
	"os"
	"os/exec"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/bootstrap/shoot"
)

// asTool makes the test binary the command itself.
const asTool = "GARDENBOOT_TEST_AS_TOOL"

func TestMain(m *testing.M) {
	if os.Getenv(asTool) != "" {
		main()
	}
	m.Run()
}

func TestTool(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "gardenboot")
}

var _ = It("version names the variant and Gardener's version", func(ctx context.Context) {
	cmd := exec.CommandContext(ctx, os.Args[0], "version", "-o", "json")
	cmd.Env = append(os.Environ(), asTool+"=1")
	Expect(cmd.Output()).To(And(ContainSubstring(`"variant": "full"`), ContainSubstring(`"gardener": "`+shoot.GardenerVersion+`"`)))
})

// After a change that is meant, record the command's output in the file again.
var _ = DescribeTable("plan -o json prints the recorded tasks",
	func(ctx context.Context, dir, file string) {
		cmd := exec.CommandContext(ctx, os.Args[0], "plan", "-o", "json", "-d", dir)
		cmd.Env, cmd.Stderr = append(os.Environ(), asTool+"=1"), GinkgoWriter
		recorded, err := os.ReadFile(file)
		Expect(err).NotTo(HaveOccurred())
		Expect(cmd.Output()).To(MatchJSON(recorded))
	},
	Entry("for a Worker's directory", "../../../handover/testdata/manifests", "testdata/plan-worker.json"),
	Entry("for a Shoot's", "../../../../examples/shoot", "testdata/plan-shoot.json"),
)
