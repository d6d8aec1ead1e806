package bootstraptest_test

import (
	"context"
	"runtime"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/sshtarget"
)

var _ = Describe("Commands", func() {
	var (
		t    *spyT
		env  *bootstraptest.Env
		host *sshtarget.Conn
	)
	BeforeEach(func(ctx SpecContext) {
		t = new(spyT)
		env = bootstraptest.New(t, bootstraptest.Options{Direct: true})
		host = firstHost(ctx, run(ctx, env.Config))
	})

	It("are recorded, and file transfers are not", func(ctx SpecContext) {
		env.Handle("kubectl", bootstraptest.Reply("applied"))
		cmd := host.Sudo().Command("kubectl", "apply", "-f", "-")
		cmd.Env, cmd.Dir, cmd.Stdin = []string{"TOKEN=a\nb"}, "/etc", strings.NewReader("kind: Pod")
		Expect(cmd.Output(ctx)).To(BeEquivalentTo("applied"))
		Expect(host.WriteFile(ctx, "file", strings.NewReader(""), 0o600)).To(Succeed())

		Expect(env.Commands()).To(Equal([]bootstraptest.Command{{
			Machine: env.Machines()[0].Name, Args: []string{"kubectl", "apply", "-f", "-"},
			Env: []string{"TOKEN=a\nb"}, Dir: "/etc", Sudo: true, Stdin: "kind: Pod",
		}}))
		Expect(t.Failures()).To(BeEmpty())
	})

	It("go to the longest pattern of whole words", func(ctx SpecContext) {
		for pattern, reply := range map[string]string{"": "any", "kubeadm": "old", "kubeadm init": "init", "set -e": "script"} {
			env.Handle(pattern, bootstraptest.Reply(reply))
		}
		env.Handle("kubeadm", bootstraptest.Reply("new"))
		Expect(host.Command("kubeadm", "init", "-v2").Output(ctx)).To(BeEquivalentTo("init"))
		Expect(host.Command("kubeadm", "initial").Output(ctx)).To(BeEquivalentTo("new"))
		Expect(host.Command("kubeadm2").Output(ctx)).To(BeEquivalentTo("any"))
		Expect(host.Shell("\nset -e\ntrue\n").Output(ctx)).To(BeEquivalentTo("script"))
	})

	It("fail the test and show themselves if unscripted, without their Env", func(ctx SpecContext) {
		cmd := host.Sudo().Command("rm", "-rf", "a b")
		cmd.Env = []string{"TOKEN=hidden"}
		Expect(exitOf(cmd.Run(ctx)).Code).To(Equal(127))
		Expect(t.Failures()).To(ConsistOf("bootstraptest: unscripted command on " + env.Machines()[0].Name + `, as root: ["rm" "-rf" "a b"]
To allow it: env.Handle("rm -rf a b", bootstraptest.Reply(""))`))
	})

	It("survive a handler that panics or leaves its goroutine", func(ctx SpecContext) {
		env.Handle("panic", func(context.Context, *bootstraptest.Process) int { panic("boom") })
		env.Handle("fatal", func(context.Context, *bootstraptest.Process) int { runtime.Goexit(); return 0 })
		Expect(exitOf(host.Command("panic").Run(ctx)).Code).To(Equal(1))
		Expect(exitOf(host.Command("fatal").Run(ctx)).Code).To(Equal(1))
		Expect(t.Failures()).To(ConsistOf(ContainSubstring("panicked: boom")))
	})

	It("note their signals, of which only some end the handler", func(ctx SpecContext) {
		env.Handle("wait", func(ctx context.Context, _ *bootstraptest.Process) int { <-ctx.Done(); return 5 })
		signals := make(chan ssh.Signal, 2)
		signals <- ssh.SIGUSR1
		signals <- ssh.SIGTERM
		cmd := host.Command("wait")
		cmd.Signals = signals
		Expect(exitOf(cmd.Run(ctx)).Code).To(Equal(5))
		Expect(env.Commands()[0].Signals).To(Equal([]ssh.Signal{ssh.SIGUSR1, ssh.SIGTERM}))
	})
})
