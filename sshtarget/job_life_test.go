package sshtarget_test

import (
	"context"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/sync/errgroup"

	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// The label "root" keeps these specs to hosts that have a PID namespace of their own.
var _ = Describe("A job's life", Label("real", "namespaces", "root"), func() {
	const (
		jobs       = "/var/lib/gardenboot/jobs/v1/"
		catchable  = "HUP INT QUIT ILL ABRT FPE USR1 SEGV USR2 PIPE ALRM TERM"
		supervisor = `read -r _ pid _ <` + jobs + `job/process; `
	)
	var (
		host    *sandbox.Host
		root    *sshtarget.Conn
		running = sshtarget.JobStatus{State: sshtarget.JobRunning}
		lost    = sshtarget.JobStatus{State: sshtarget.JobLost}
	)
	start := func(ctx context.Context, o sandbox.HostOptions) {
		host = startHost(ctx, o)
		root = connect(ctx, host).Sudo()
	}
	expectRunningOnce := func(ctx context.Context) {
		GinkgoHelper()
		Expect(root.Job("job").Status(ctx)).To(Equal(running))
		Expect(root.Job("job").Remove(ctx)).To(MatchError(ContainSubstring("it is running")))
		Expect(root.Shell("echo again >>runs").Detach(ctx, "job")).Error().NotTo(HaveOccurred())
		Expect(host.ReadFile(home + "/runs")).To(BeEquivalentTo("run\n"))
	}

	DescribeTableSubtree("with", func(o sandbox.HostOptions) {
		BeforeEach(func(ctx context.Context) { start(ctx, o) })

		It("goes on after each signal that its program survives", patience, func(ctx context.Context) {
			out, result := startJob(ctx, root.Shell(`trap '' `+catchable+`; echo run >>runs; echo started; until [ -e go ]; do sleep 0.05; done; echo end; exit 7`), "job")
			inspect(ctx, host, supervisor+`for name in $1; do bash -c 'kill -s $0 -- $1 -$1' $name $pid || exit; done`, catchable)
			expectRunningOnce(ctx)
			inspect(ctx, host, "touch go")
			Expect(exitOf(<-result).Code).To(Equal(7))
			Expect(out.Contents()).To(BeEquivalentTo("started\nend\n"))
		})

		It("keeps its output whatever it does with /dev/stdout and /dev/stderr", patience, func(ctx context.Context) {
			var stdout, stderr strings.Builder
			job := orFail(root.Shell(`echo 1; echo a >&2; echo 2 >/dev/stdout; echo b >/dev/stderr; echo 3 | tee /dev/stderr; seq 20000`).Detach(ctx, "job"))
			job.Stdout, job.Stderr = &stdout, &stderr
			Expect(job.Wait(ctx)).To(Succeed())
			Expect(strings.HasPrefix(stdout.String(), "1\n2\n3\n1\n2\n")).To(BeTrue())
			Expect(stderr.String()).To(Equal("a\nb\n3\n"))

			var rest strings.Builder
			job.Stdout, job.Offset.Stdout = &rest, 70001
			Expect(job.Wait(ctx)).To(Succeed())
			Expect(rest.String()).To(Equal(stdout.String()[70001:]))
		})

		It("does not pass for a full success if its output has not fitted on the disk", patience, func(ctx context.Context) {
			inspect(ctx, host, "mkdir /var/lib/gardenboot && mount -t tmpfs -o size=256k tmpfs /var/lib/gardenboot")
			job := orFail(root.Shell("head -c 400000 /dev/zero").Detach(ctx, "job"))
			Expect(job.Wait(ctx)).To(Succeed(), "nobody has asked for the output")
			job.Stdout, job.Offset = io.Discard, sshtarget.JobOffset{}
			Expect(job.Wait(ctx)).To(MatchError(sshtarget.ErrOutputLost))
			Expect(job.Status(ctx)).To(Equal(sshtarget.JobStatus{State: sshtarget.JobExited}))
			Expect(job.Remove(ctx)).To(Succeed())
		})

		DescribeTable("gets TERM when only a background process is left", func(ctx context.Context, systemState string, end OmegaMatcher) {
			_, result := startJob(ctx, root.Shell(`{ trap '' TERM; until [ -e go ]; do sleep 0.05; done; } >/dev/null 2>&1 & echo started`), "job")
			Eventually(commandLines(ctx, host)).Should(ContainElement("sleep 0.2"), "the supervisor waits for it")
			Expect(host.WriteFile("/usr/local/sbin/systemctl", []byte("#!/bin/sh\necho "+systemState+"\n"), 0o755)).To(Succeed())
			inspect(ctx, host, supervisor+`mkdir -p /run/systemd/system; for i in $(seq 50); do kill -TERM -$pid || exit; sleep 0.01; done`)
			Expect(root.Job("job").Status(ctx)).To(Equal(running))
			inspect(ctx, host, "touch go")
			Expect(<-result).To(end)
		},
			Entry("from a shutdown, and is lost", patience, "stopping", MatchError(sshtarget.ErrJobLost)),
			Entry("from a user, and goes on", patience, "running", Succeed()),
		)

		It("gets any Env, as a command does", patience, func(ctx context.Context) {
			names := strings.Fields(inspect(ctx, host, `env -i "$(command -v bash)" -c 'f() { : | :; compgen -v; }; f'`))
			names = append(names, strings.Fields(`OLDPWD OPTARG REPLY PS1 ENV LC_ALL CDPATH POSIXLY_CORRECT HOME BASH_XTRACEFD
				_newline _l _j _b _u _o _e _k _job _boot _mark _entry _count _env1 _env2 _to_export _to_env _carriers _signals _code`)...)
			var env []string
			for _, name := range names {
				env = append(env, name+"=it's\n"+name)
			}
			var asCommand, asJob strings.Builder
			cmd := root.Command(strings.TrimSpace(inspect(ctx, host, "ls /usr/bin/cat /bin/cat 2>/dev/null | head -n 1")), "/proc/self/environ")
			cmd.Env, cmd.Stdout, cmd.Stderr = env, &asCommand, &asCommand
			Expect(cmd.Run(ctx)).To(Succeed())
			Expect(strings.Split(asCommand.String(), "\x00")).To(ContainElements(env))
			cmd.Stdout, cmd.Stderr = &asJob, &asJob
			Expect(orFail(cmd.Detach(ctx, "job")).Wait(ctx)).To(Succeed())
			Expect(strings.Split(asJob.String(), "\x00")).To(ContainElements(env))

			cmd = root.Command("env")
			cmd.Env, cmd.Stdout = []string{"TOKEN=1"}, &asJob
			asJob.Reset()
			Expect(orFail(cmd.Detach(ctx, "plain")).Wait(ctx)).To(Succeed())
			Expect(asJob.String()).NotTo(MatchRegexp(`(?m)^_\w`), "none of our own variables")
		})

		It("takes eight callers that start, follow and remove it at once", patience, func(ctx context.Context) {
			var callers errgroup.Group
			for range 8 {
				callers.Go(func() error {
					defer GinkgoRecover()
					for range 4 {
						var out strings.Builder
						job := orFail(root.Shell("mkdir alone || touch twice; echo out; rmdir alone").Detach(ctx, "job"))
						job.Stdout = &out
						if err := job.Wait(ctx); err == nil {
							Expect(out.String()).To(Equal("out\n"))
						} else {
							Expect(err).To(And(MatchError(fs.ErrNotExist), saying("Cmd.Detach")))
						}
						Expect(job.Status(ctx)).NotTo(Equal(lost))
						Expect(job.Remove(ctx)).To(Or(Succeed(), saying("it is running")))
					}
					return nil
				})
			}
			Expect(callers.Wait()).To(Succeed())
			Expect(inspect(ctx, host, "ls; ls "+jobs)).To(BeElementOf("", "job\n"))
		})
	},
		Entry("GNU and dash", sandbox.HostOptions{}),
		Entry("uutils and bash", sandbox.HostOptions{Userland: sandbox.Uutils, Sh: "bash"}),
		Entry("BusyBox", sandbox.HostOptions{Userland: sandbox.BusyBox}),
	)

	Describe("on any machine", func() {
		BeforeEach(func(ctx context.Context) { start(ctx, sandbox.HostOptions{}) })

		DescribeTable("lasts while its program does, after KILL to", func(ctx context.Context, target string) {
			_, result := startJob(ctx, root.Shell(`echo run >>runs; timeout 100 sh -c 'echo started; sleep 600'; true`), "job")
			inspect(ctx, host, supervisor+"kill -s KILL -- "+target)
			expectRunningOnce(ctx)
			Expect(root.Job("job").Stop(ctx)).To(Succeed())
			Expect(<-result).To(MatchError(sshtarget.ErrJobLost))
			Expect(commandLines(ctx, host)()).NotTo(ContainElement("sleep 600"))
		},
			Entry("the supervisor", patience, "$pid"),
			Entry("the supervisor's group", patience, "-$pid"),
		)

		It("lasts while a background process does, but not for a daemon", patience, func(ctx context.Context) {
			_, result := startJob(ctx, root.Shell(`echo run >>runs; setsid sleep 600 >/dev/null 2>&1 &
				until [ -e go ]; do sleep 0.05; done >/dev/null 2>&1 & echo started; exit 7`), "job")
			expectRunningOnce(ctx)
			inspect(ctx, host, "touch go")
			Expect(exitOf(<-result).Code).To(Equal(7))
			Expect(commandLines(ctx, host)()).To(ContainElement("sleep 600"))
		})

		It("lasts while a daemon holds its output, and is stopped without it", patience, func(ctx context.Context) {
			_, result := startJob(ctx, root.Shell(`echo run >>runs; setsid setsid sleep 600; echo started`), "job")
			Eventually(commandLines(ctx, host)).Should(ContainElement("sleep 600"))
			expectRunningOnce(ctx)
			Expect(root.Job("job").Stop(ctx)).To(Succeed())
			Expect(<-result).To(MatchError(sshtarget.ErrJobLost))
			Expect(commandLines(ctx, host)()).To(ContainElement("sleep 600"))
		})

		DescribeTable("does not pass to others who get its supervisor's number", func(ctx context.Context, other string) {
			_, result := startJob(ctx, root.Shell("echo started; sleep 600"), "job")
			inspect(ctx, host, supervisor+"kill -s KILL -- -$pid")
			Expect(<-result).To(MatchError(sshtarget.ErrJobLost))
			inspect(ctx, host, `setsid sh -c "echo \$\$ >other; $1" >/dev/null 2>&1 &`, other)
			Eventually(commandLines(ctx, host)).Should(ContainElement("sleep 601"))
			inspect(ctx, host, supervisor+`sed -i "1s/ $pid / $(cat other) /" `+jobs+"job/process")

			Expect(root.Job("job").Status(ctx)).To(Equal(lost))
			Expect(root.Job("job").Stop(ctx)).To(Succeed())
			Expect(commandLines(ctx, host)()).To(ContainElement("sleep 601"))
		},
			Entry("a process", patience, "exec sleep 601"),
			Entry("a daemon's session", patience, "sleep 601 &"),
		)

		It("is not mixed up with the next job of its name", patience, func(ctx context.Context) {
			job := orFail(root.Shell("echo first; exit 7").Detach(ctx, "job"))
			Eventually(ctx, job.Status).Should(HaveField("Code", 7))
			job.Stdout = writerFunc(func(p []byte) (int, error) {
				defer GinkgoRecover()
				Expect(root.Job("job").Remove(ctx)).To(Succeed())
				Expect(root.Shell("true").Detach(ctx, "job")).Error().NotTo(HaveOccurred())
				return len(p), nil
			})
			Expect(job.Wait(ctx)).To(Or(MatchError(fs.ErrNotExist), saying("exit status 7")))
		})

		Describe("that the last release started", func() {
			var job *sshtarget.Job
			BeforeEach(func(ctx context.Context) {
				command := orFail(os.ReadFile("testdata/jobs/detach-8e5a72e.txt")) // what it sent to start the script gated
				Expect(root.Shell(string(command)).Output(ctx)).To(HaveSuffix("\nok\n"))
				job = root.Job("init")
				Expect(job.Status(ctx)).To(Equal(running))
			})

			It("is followed to its end", patience, func(ctx context.Context) {
				out := gbytes.NewBuffer()
				cmd := root.Shell(gated)
				cmd.Stdout = out
				job = orFail(cmd.Detach(ctx, "init"))
				result := inBackground(func() error { return job.Wait(ctx) })
				Eventually(out).Should(gbytes.Say("before\n"))
				inspect(ctx, host, "touch go")
				Expect(*exitOf(<-result)).To(Equal(sshtarget.ExitError{Code: 7, Stderr: []byte("warning\nwhy\n")}))
				Expect(out.Contents()).To(BeEquivalentTo("before\nafter\n"))
				Expect(host.ReadFile(home + "/runs")).To(BeEquivalentTo("run\n"))
				Expect(job.Remove(ctx)).To(Succeed())
				Expect(job.Status(ctx)).To(HaveField("State", sshtarget.JobMissing))
			})

			It("lasts without its supervisor, and is stopped", patience, func(ctx context.Context) {
				Eventually(host.ReadFile).WithArguments(home + "/runs").ShouldNot(BeEmpty())
				inspect(ctx, host, `read -r _ pid _ <`+jobs+`init/process; kill -s ALRM $pid`)
				Expect(job.Status(ctx)).To(Equal(running))
				job.Grace = time.Minute
				Expect(job.Stop(ctx)).To(Succeed())
				Expect(job.Status(ctx)).To(Equal(lost))
			})
		})
	})
})
