//go:build unix

package cli

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/creack/pty"
	"github.com/go-logr/logr"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/errs"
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

var _ = DescribeTable("The log has our errors, and client-go's only for debugging", func(ctx context.Context, level string, clientLine OmegaMatcher) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "10") // and no body
	}))
	DeferCleanup(server.Close)
	var stderr strings.Builder
	log := (&tool{stderr: &stderr, logLevel: level}).logger().WithValues("a", "b")
	core := must(corev1client.NewForConfig(&rest.Config{Host: server.URL}))
	_, err := core.Secrets("a").Get(logr.NewContext(ctx, log), "b", metav1.GetOptions{})
	Expect(err).To(MatchError(io.ErrUnexpectedEOF))
	log.Error(errors.New("reset"), "broken")
	Expect(stderr.String()).To(And(ContainSubstring("level=ERROR msg=broken"), clientLine))
},
	Entry("by default", "error", Not(ContainSubstring("response body"))),
	Entry("at the level debug", "debug", MatchRegexp("level=DEBUG .*response body")),
)

var _ = It("Progress in JSON has an error only after a failure, and words it for the tool", func() {
	var stderr strings.Builder
	observe := (&tool{stderr: &stderr, logFormat: "json"}).observer()
	observe(flow.Event{Kind: flow.TaskEnded, State: flow.Succeeded})
	Expect(stderr.String()).NotTo(ContainSubstring("error"))
	observe(flow.Event{Kind: flow.TaskEnded, State: flow.Failed, Err: errs.GoOrTool("set Config.Update", "add --update")})
	Expect(stderr.String()).To(ContainSubstring(`"error":"add --update"`))
})
