package promises_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

var _ = Describe("A checkout", Label("real"), func() {
	var dir string
	BeforeEach(func() { dir = GinkgoT().TempDir() })

	write := func(name, text string) {
		GinkgoHelper()
		path := filepath.Join(dir, name)
		Expect(os.MkdirAll(filepath.Dir(path), 0o755)).To(Succeed())
		Expect(os.WriteFile(path, []byte(text), 0o755)).To(Succeed())
	}
	standIn := func(name, script string) { GinkgoHelper(); write(name, "#!/bin/sh\n"+script+"\n") }
	run := func(ctx context.Context, clone string, command ...string) string {
		GinkgoHelper()
		cmd := exec.CommandContext(ctx, command[0], command[1:]...)
		// The variables of the make that runs this test must not reach the one under test.
		cmd.Env = []string{"PATH=" + filepath.Join(dir, "bin") + ":" + os.Getenv("PATH")}
		cmd.Dir = filepath.Join(dir, clone)
		output, err := cmd.CombinedOutput()
		Expect(err).NotTo(HaveOccurred(), "%s", output)
		return string(output)
	}

	It("has a lint cache of its own, even with a shared tool directory", func(ctx context.Context) {
		standIn("tools/lint/bin/golangci-lint", `echo "$GOLANGCI_LINT_CACHE"`)
		cacheOf := func(clone string) string {
			write(clone+"/Makefile", read("Makefile"))
			standIn(clone+"/hack/install-tools.sh", "")
			standIn(clone+"/hack/shellcheck.sh", "")
			standIn(clone+"/hack/api.sh", "")
			return run(ctx, clone, "make", "--silent", "lint", "PKGS=./flow", "TOOLS_DIR=../tools")
		}
		first := cacheOf("first")
		Expect(cacheOf("second")).NotTo(Equal(first))
		Expect(cacheOf("first")).To(Equal(first))
	})

	It("has each of its shell scripts checked, wherever a new one is put", func(ctx context.Context) {
		shellcheck, err := tools.Find(tools.Shellcheck, "shellcheck")
		Expect(err).NotTo(HaveOccurred())
		standIn("bin/shellcheck", `exec '`+shellcheck+`' "$@"`)
		write("clone/hack/shellcheck.sh", read("hack/shellcheck.sh"))
		write("clone/internal/remote/sh/sudo.sh", "")
		write("clone/internal/remote/sh/base.sh", "_shared=1\n")
		write("clone/internal/remote/sh/good.sh", `echo "$_shared"`)
		write("clone/bastion/userdata.sh", `echo "$user"`)
		run(ctx, "clone", "git", "init")
		Expect(run(ctx, "clone", "hack/shellcheck.sh")).To(BeEmpty())

		faulty := map[string]string{
			"internal/remote/sh/misspelt.sh": `echo "$_sharde"`,
			"bastion/userdata.sh":            `[[ $user ]]`,
			"examples/new.sh":                `echo $1`,
			"test/rig/program":               "#!/bin/sh\necho $1",
		}
		for name, text := range faulty {
			write("clone/"+name, text)
		}
		findings := run(ctx, "clone", "sh", "-c", "! hack/shellcheck.sh")
		for name := range faulty {
			Expect(findings).To(ContainSubstring(name + ":"))
		}
	})

	It("says what the demo builds, and shows Go's own output only if that fails", func(ctx context.Context) {
		write("clone/Makefile", read("Makefile"))
		write("clone/hack/quietly.sh", read("hack/quietly.sh"))
		standIn("clone/hack/install-tools.sh", "")
		standIn("clone/.tools/bin/landscape", "echo the result")
		standIn("bin/go", "echo go: downloading example.com/module >&2")
		Expect(run(ctx, "clone", "make", "demo")).To(MatchRegexp(`^Building the landscape and the example installer.*\nthe result\n$`))

		standIn("bin/go", "echo no such package >&2; exit 1")
		Expect(run(ctx, "clone", "sh", "-c", "! make demo")).To(And(ContainSubstring("no such package"), Not(ContainSubstring("the result"))))
	})

	It("has its programs installed once, and again after a move", func(ctx context.Context) {
		standIn("bin/micromamba", `while [ "$1" != --prefix ]; do shift; done; mkdir -p "$2"`)
		write("before/hack/install-tools.sh", read("hack/install-tools.sh"))
		install := func(clone string) string { return run(ctx, clone, "bash", "hack/install-tools.sh", "ssh") }
		Expect(install("before")).To(ContainSubstring("installing openssh"))
		Expect(install("before")).To(BeEmpty())

		Expect(os.Rename(filepath.Join(dir, "before"), filepath.Join(dir, "after"))).To(Succeed())
		Expect(install("after")).To(ContainSubstring("installing openssh"))
	})
})
