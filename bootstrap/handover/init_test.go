package handover_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"testing/fstest"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Init", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })
	state := func() handover.InitState {
		record, _ := handover.ReadRecord(w.ctx, w.Client, namespace)
		return record.Init
	}
	// leaveRunning starts an init that waits for proceed, and cancels the run.
	leaveRunning := func() (proceed func()) {
		gate := make(chan struct{})
		w.onInit(func(ctx context.Context, p *bootstraptest.Process) int {
			fmt.Fprintln(p.Stderr, "begun")
			select {
			case <-gate:
				return succeed(ctx, p)
			case <-ctx.Done():
				return 130
			}
		})
		ctx, cancel := context.WithCancel(w.ctx)
		defer cancel()
		c := w.config
		c.Init.Output = writerFunc(func([]byte) { cancel() })
		Expect(handover.Run(ctx, c)).Error().To(MatchError(context.Canceled))
		Expect(state()).To(Equal(handover.InitStarted))
		return sync.OnceFunc(func() { close(gate) })
	}

	It("outlives a cancelled run, and the rerun follows it without touching the machine", func() {
		proceed := leaveRunning()
		w.config.Manifests, w.config.Init.Retry = fstest.MapFS{"new.yaml": {}}, true
		w.config.Init.Before = []handover.Task{shellTask("Unscripted", "must not run")}
		w.config.Init.Output = writerFunc(func(line []byte) {
			_, _ = w.output.Write(line)
			proceed()
		})
		w.finish()
		Expect(w.output).To(gbytes.Say(`\] begun\n\[.*\] founded\n`))
		Expect(w.inits()).To(HaveLen(1))
		Expect(w.Commands()[0].Signals).To(BeEmpty())
		Expect(w.Machines()[0].Files()).NotTo(HaveKey(handover.ManifestsDir + "/new.yaml"))
	})

	It("goes on after its timeout, and says so", func() {
		leaveRunning()
		w.config.Init.Timeout = brief
		_, err := w.run()
		Expect(err).To(And(MatchError(context.DeadlineExceeded), MatchError(ContainSubstring("a rerun follows it")), Not(MatchError(handover.ErrInitFailed))))
		Expect(state()).To(Equal(handover.InitStarted))
	})

	It("is followed across a cut link", func() {
		proceed := leaveRunning()
		w.config.Init.Output = writerFunc(func(line []byte) {
			if _, _ = w.output.Write(line); strings.Contains(string(line), "begun") {
				w.Machines()[0].Disconnect()
				proceed()
			}
		})
		w.finish()
		Expect(strings.Count(string(w.output.Contents()), "\n")).To(Equal(2))
	})

	It("stays failed until a retry, which brings new manifests", func() {
		w.onInit(bootstraptest.Exit(3, "bad token hunter2\n"))
		for range 2 {
			_, err := w.run()
			Expect(err).To(And(MatchError(handover.ErrInitFailed), MatchError(ContainSubstring("exit status 3"))))
			exit, _ := errors.AsType[*sshtarget.ExitError](err)
			Expect(exit.Stderr).To(ContainSubstring("bad token"))
			Expect(w.output).To(gbytes.Say("bad token"))
			Expect(err.Error() + string(w.said.Contents())).NotTo(ContainSubstring("hunter2"))
		}
		Expect(w.inits()).To(HaveLen(1))
		Expect(state()).To(Equal(handover.InitFailed))

		w.onInit(succeed)
		var inOneFile []byte
		Expect(fs.WalkDir(w.config.Manifests, ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := fs.ReadFile(w.config.Manifests, name)
			inOneFile = append(append(inOneFile, text...), "---\n"...)
			return err
		})).To(Succeed())
		w.config.Manifests, w.config.Init.Retry = fstest.MapFS{"sub/new.yaml": {Data: inOneFile}, ".git/config": {}}, true
		w.finish()
		w.finish()
		Expect(w.inits()).To(HaveLen(2))
		Expect(w.Machines()[0].Files()).To(And(HaveKey(handover.ManifestsDir+"/sub/new.yaml"), HaveKey(handover.ManifestsDir+"/shootstate.yaml"),
			Not(HaveKey(handover.ManifestsDir+"/shoot.yaml")), Not(HaveKey(handover.ManifestsDir+"/.git"))))
	})

	DescribeTable("is not started after a success by a retry that was stalled", func(afterItsWrite bool) {
		w.failInit()
		w.onInit(succeed)
		w.config.Init.Retry = true
		other := *w
		var once sync.Once
		w.config.Bootstrap.Client = interceptor.NewClient(w.Client, interceptor.Funcs{
			Update: func(ctx context.Context, c client.WithWatch, obj client.Object, o ...client.UpdateOption) error {
				record, ok := obj.(*corev1.ConfigMap)
				if !ok || record.Data["starting"] == "" {
					return c.Update(ctx, obj, o...)
				}
				overtake := func() { defer GinkgoRecover(); other.finish() }
				if afterItsWrite {
					defer once.Do(overtake)
				} else {
					once.Do(overtake)
				}
				return c.Update(ctx, obj, o...)
			},
		})
		w.finish()
		Expect(w.inits()).To(HaveLen(2))
		Expect(state()).To(Equal(handover.InitSucceeded))
	},
		Entry("before it noted its start", false),
		Entry("after it noted its start", true),
	)

	DescribeTable("lets a cancelled run return while its Output blocks", func(printed string) {
		w.onInit(bootstraptest.Exit(1, printed))
		ctx, cancel := context.WithCancel(w.ctx)
		release, ended := make(chan struct{}), make(chan error, 1)
		defer close(release)
		w.config.Init.Output = writerFunc(func([]byte) { cancel(); <-release })
		go func() {
			_, err := handover.Run(ctx, w.config)
			ended <- err
		}()
		Eventually(ended, time.Minute, time.Second).Should(Receive(MatchError(context.Canceled)))
	},
		Entry("on a line", "a line\n"),
		Entry("on an unfinished last line", "half a line"),
	)

	It("counts a reboot as a failure", func() {
		leaveRunning()
		w.Machines()[0].Reboot()
		Expect(w.run()).Error().To(And(MatchError(handover.ErrInitFailed), MatchError(sshtarget.ErrJobLost)))
		w.onInit(succeed)
		w.config.Init.Retry = true
		w.finish()
		Expect(w.inits()).To(HaveLen(2))
	})

	DescribeTable("does not start again when the machine has forgotten it",
		func(first bootstraptest.Handler, want OmegaMatcher) {
			w.onInit(first)
			_, _ = w.run()
			machines, err := w.steps().BootstrapConfig(w.ctx)
			Expect(err).NotTo(HaveOccurred())
			conn, err := bootstrap.Attach(w.ctx, machines)
			Expect(err).NotTo(HaveOccurred())
			DeferCleanup(conn.Disconnect)
			login, err := conn.Connect(w.ctx, w.Machines()[0].Name)
			Expect(err).NotTo(HaveOccurred())
			Expect(login.Sudo().Job("handover-init").Remove(w.ctx)).To(Succeed())

			Expect(w.steps().Init(w.ctx, conn)).To(want)
			Expect(w.inits()).To(HaveLen(1))
		},
		Entry("after a success", bootstraptest.Handler(succeed), Succeed()),
		Entry("after a failure", bootstraptest.Exit(1, ""), MatchError(handover.ErrInitFailed)),
	)

	It("does not start after a task before it has failed, and needs no retry then", func() {
		w.config.Init.Before = []handover.Task{shellTask("Install gardenadm", "download")}
		w.Handle("download", bootstraptest.Exit(1, "no registry"))
		Expect(w.run()).Error().To(MatchError(ContainSubstring("Install gardenadm")))
		Expect(w.inits()).To(BeEmpty())
		w.Handle("download", bootstraptest.Reply(""))
		w.finish()
		Expect(w.inits()).To(HaveLen(1))
	})
})

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}
