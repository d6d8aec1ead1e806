//go:build unix

package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/creack/pty"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/gardenboot/gardenboot/flow"
)

var _ = Describe("Progress", func() {
	It("of a login is one line, cut to the window and erased at the end", func(ctx context.Context) {
		GinkgoT().Setenv("TERM", "xterm")
		window, terminal, err := pty.Open()
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(window.Close)
		Expect(pty.Setsize(window, &pty.Winsize{Cols: 20, Rows: 5})).To(Succeed())
		screen := gbytes.BufferReader(window)

		Expect((&tool{stderr: terminal}).withStatusLine(ctx, "Logging in", func(ctx context.Context) error {
			flow.Status(ctx, "a\n\x1bbcdefghijklm")
			return nil
		})).To(Succeed())
		Eventually(screen.Contents).Should(BeEquivalentTo(strings.Repeat(" ", 20) + "\rLogging in: abcdefg\x1b[K\r\x1b[K"))
		Expect(terminal.Close()).To(Succeed())
	})

	DescribeTable("of a transfer ends with its last figure", func(done, total int, want string) {
		var screen strings.Builder
		b := &bar{w: &screen, began: time.Now().Add(-time.Second)}
		b.update(1, int64(total))
		b.update(int64(done), int64(total))
		b.finish()
		Expect(screen.String()).To(MatchRegexp(`\r` + want + `, [^\r]*\n$`))
	},
		Entry("of a few bytes", 2, 2, `\[#{30}\] 100% 2 B`),
		Entry("that broke off", 2048, 4096, `\[#{15} {15}\]  50% 2.0 KiB`),
		Entry("of unknown size", 3<<20, -1, `3.0 MiB`),
	)
})

var _ = It("logs errors, but not that of a cancelled request", func() {
	var stderr strings.Builder
	log := (&tool{stderr: &stderr, logLevel: "error"}).logger().WithValues("a", "b")
	log.Error(fmt.Errorf("read: %w", context.Canceled), "cancelled")
	log.Error(errors.New("reset"), "broken")
	Expect(stderr.String()).To(And(ContainSubstring("broken"), Not(ContainSubstring("cancelled"))))
})
