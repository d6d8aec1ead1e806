//go:build unix

package cli

import (
	"context"
	"io"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/term"
)

var _ = Describe("The question for a passphrase", func() {
	It("ends at Ctrl-C, and leaves the terminal as it was", func(ctx context.Context) {
		window, terminal, err := pty.Open()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(terminal.Close)
		DeferCleanup(window.Close) // which ends the read
		fd := int(terminal.Fd())
		state := func() (*term.State, error) { return term.GetState(fd) }
		before, err := state()
		Expect(err).NotTo(HaveOccurred())

		ctx, interrupt := context.WithCancel(ctx)
		defer interrupt()
		ended := make(chan error, 1)
		go func() {
			_, err := (&tool{stdin: terminal, stderr: io.Discard}).askPassphrase(ctx, "key")
			ended <- err
		}()
		Eventually(state).ShouldNot(Equal(before))
		interrupt()
		Eventually(ended).Should(Receive(MatchError(context.Canceled)))
		Expect(state()).To(Equal(before))
	})
})
