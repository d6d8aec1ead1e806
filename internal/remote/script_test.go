package remote_test

import (
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/remote"
)

var _ = Describe("A script for Dropbear", func() {
	const longestCommand = 9000 // Dropbear hangs up on a longer one

	DescribeTable("has a command that Dropbear takes, and still makes its calls", func(library remote.Library) {
		token := strings.Repeat("x", longestCommand)
		script := remote.Script{Library: library, Short: true, Sudo: true, Calls: []remote.Call{remote.Hello(token)}}
		command, _, err := script.Encode()
		Expect(len(command), err).To(BeNumerically("<=", longestCommand))

		script.Sudo = false
		command, input, err := script.Encode()
		Expect(len(command), err).To(BeNumerically("<=", longestCommand))
		sh := exec.Command("sh", "-c", command)
		sh.Stdin = strings.NewReader(input)
		Expect(sh.Output()).To(ContainSubstring(token))
	},
		Entry(nil, remote.Commands), Entry(nil, remote.Control), Entry(nil, remote.Files), Entry(nil, remote.Download),
		Entry(nil, remote.Jobs), Entry(nil, remote.SFTP),
	)

	DescribeTable("needs no input, and so only one round trip", func(library remote.Library, call remote.Call) {
		_, input, err := remote.Script{Library: library, Short: true, Sudo: true, Calls: []remote.Call{call}}.Encode()
		Expect(input, err).To(BeEmpty())
	},
		Entry("to run a command", remote.Commands, remote.Run("echo", strings.Repeat("x", 4096))),
		Entry("to ask about a job", remote.Jobs, remote.JobStatus()),
		// The control shell gives these no input at all.
		Entry("to signal or stop", remote.Control, remote.BootID()),
	)
})
