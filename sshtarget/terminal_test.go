//go:build linux

package sshtarget_test

import (
	"bufio"
	"context"
	"io"
	"os"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/term"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/faultproxy"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("Interact", Label("real", "namespaces"), func() {
	var (
		proxy     *faultproxy.Proxy
		conn      *sshtarget.Conn
		user, tty *os.File
		screen    *gbytes.Buffer
		cooked    *term.State
	)
	BeforeEach(func(ctx context.Context) {
		proxy = newProxy()
		conn = connect(ctx, startHost(ctx, sandbox.HostOptions{}), via(proxy))
		var err error
		user, tty, err = pty.Open()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(user.Close)
		DeferCleanup(tty.Close)
		Expect(pty.Setsize(tty, &pty.Winsize{Rows: 30, Cols: 100})).To(Succeed())
		cooked, err = term.GetState(int(tty.Fd()))
		Expect(err).NotTo(HaveOccurred())
		screen = gbytes.BufferReader(user)
	})
	state := func() (*term.State, error) { return term.GetState(int(tty.Fd())) }
	enter := func(line string) { Expect(io.WriteString(user, line+"\r")).To(Equal(len(line) + 1)) }
	open := func(ctx context.Context, conn *sshtarget.Conn) <-chan error {
		result := inBackground(func() error { return conn.Interact(ctx, tty, tty) })
		Eventually(screen).Should(gbytes.Say(`[$#] `))
		Expect(state()).NotTo(Equal(cooked))
		return result
	}

	It("gives root's shell, follows the size, and hands the terminal back", Label("root"), patience, func(ctx context.Context) {
		result := open(ctx, conn.Sudo())
		enter("echo $(id -u) $(stty size)")
		Eventually(screen).Should(gbytes.Say("0 30 100"))
		Expect(pty.Setsize(tty, &pty.Winsize{Rows: 40, Cols: 120})).To(Succeed())
		enter(`until [ "$(stty size)" = "40 120" ]; do sleep 0.05; done; exit 6`)
		Expect(exitOf(<-result).Code).To(Equal(6))
		Expect(state()).To(Equal(cooked))
		enter("next")
		Expect(bufio.NewReader(tty).ReadString('\n')).To(Equal("next\n"))
	})

	It("restores the terminal when the link is cut, and when cancelled", patience, func(ctx context.Context) {
		result := open(ctx, conn)
		proxy.Cut()
		Eventually(result).Should(Receive(MatchError(sshtarget.ErrConnectionLost)))
		Expect(state()).To(Equal(cooked))

		interacting, cancel := context.WithCancel(ctx)
		result = open(interacting, conn)
		cancel()
		Eventually(result).Should(Receive(MatchError(context.Canceled)))
		Expect(state()).To(Equal(cooked))
	})

	It("leaves the terminal alone once it has returned", patience, func(specCtx context.Context) {
		ctx, cancel := context.WithCancel(specCtx)
		result := open(ctx, conn)
		Consistently(result, "350ms").ShouldNot(Receive()) // the size is looked at meanwhile
		cancel()
		Expect(<-result).To(MatchError(context.Canceled))
		// The race detector holds those looks against the closing of the terminal.
	})

	It("refuses input that is no terminal", patience, func(ctx context.Context) {
		null, err := os.Open(os.DevNull)
		Expect(err).NotTo(HaveOccurred())
		defer null.Close()
		Expect(conn.Interact(ctx, null, tty)).To(MatchError(ContainSubstring("not a terminal")))
	})
})
