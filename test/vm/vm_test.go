//go:build vm

package vm_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing/fstest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/gardenboot/gardenboot/sshtarget"
)

// Boots are slow, so each spec goes on with the guests as the one before left them.
var _ = Describe("A bastion and a machine that boot from our user data", Ordered, ContinueOnFailure, func() {
	var (
		knownHosts sshtarget.HostKeys
		running    = sshtarget.JobStatus{State: sshtarget.JobRunning}
		lost       = sshtarget.JobStatus{State: sshtarget.JobLost}
	)
	BeforeAll(bootGuests, patience)
	AfterEach(showConsoles)
	BeforeAll(func() { knownHosts = sshtarget.KnownHostsFile(filepath.Join(GinkgoT().TempDir(), "known_hosts")) })
	connectVia := func(ctx context.Context, via sshtarget.Dialer) *sshtarget.Conn {
		GinkgoHelper()
		conn, err := waitForMachine(ctx, via, knownHosts)
		Expect(err).NotTo(HaveOccurred())
		return conn
	}
	connect := func(ctx context.Context) *sshtarget.Conn { return connectVia(ctx, portOf{machine}) }

	It("let us in during their first boot, the bastion with its pinned key", patience, func(ctx context.Context) {
		Expect(jump.Wait(ctx)).To(Succeed())
		Expect(run(ctx, connectVia(ctx, jump).Sudo(), "id -un; hostname; ip route show default")).To(Equal("root\nmachine\n"))
	})

	It("come back from a power cut right after that, though the image's sshd is not enabled", patience, func(ctx context.Context) {
		powerCycle(jumpHost, machine)
		root := connectVia(ctx, jump).Sudo()
		// Later boots are much quicker without cloud-init.
		run(ctx, root, "touch /etc/cloud/cloud-init.disabled && sync")
	})

	It("report a job that a reboot ends as lost, and Reboot returns in the new boot", patience, func(ctx context.Context) {
		conn := connectVia(ctx, jump)
		const bootID, idle = "cat /proc/sys/kernel/random/boot_id", "echo started; sleep 6000 & wait"
		before := run(ctx, conn, bootID)
		Expect(detach(ctx, conn, "done", "true").Wait(ctx)).To(Succeed())
		var results []chan error
		for _, job := range []*sshtarget.Job{
			detach(ctx, conn.Sudo(), "plain", idle),
			detach(ctx, conn.Sudo(), "graceful", "trap 'exit 0' TERM HUP; "+idle),
			detach(ctx, conn, "graceful", "trap 'exit 0' TERM HUP; "+idle),
		} {
			out, result := gbytes.NewBuffer(), make(chan error, 1)
			job.Stdout, results = out, append(results, result)
			go func() { result <- job.Wait(ctx) }()
			Eventually(ctx, out).Should(gbytes.Say("started"))
		}

		Expect(conn.Reboot(ctx)).To(Succeed())
		Expect(run(ctx, conn, bootID)).NotTo(Equal(before))
		for _, result := range results {
			Expect(<-result).To(And(MatchError(sshtarget.ErrJobLost), MatchError(ContainSubstring("shutdown"))))
		}
		Expect(conn.Job("done").Status(ctx)).To(Equal(sshtarget.JobStatus{State: sshtarget.JobExited}))
	})

	It("keep root's job over a restart of sshd and a logout with KillUserProcesses, and refuse a user's", patience, func(ctx context.Context) {
		jumpHost.PowerOff() // it is needed no more
		run(ctx, connect(ctx).Sudo(), "echo KillUserProcesses=yes >>/etc/systemd/logind.conf && systemctl restart systemd-logind")

		conn := connect(ctx)
		Expect(conn.Command("true").Detach(ctx, "user")).Error().To(MatchError(ContainSubstring("KillUserProcesses")))
		Expect(conn.Job("user").Status(ctx)).To(HaveField("State", sshtarget.JobMissing))
		detach(ctx, conn.Sudo(), "survivor", "trap 'exit 7' TERM; sleep 6000 & wait")
		witness := strings.TrimSpace(run(ctx, conn, "setsid sleep 6000 >/dev/null 2>&1 & echo $!"))
		run(ctx, conn.Sudo(), "systemctl restart ssh")
		Expect(conn.Close()).To(Succeed())

		root := connect(ctx).Sudo()
		Eventually(ctx, root.Command("test", "-e", "/proc/"+witness).Run).Should(MatchError(ContainSubstring("exit status 1")), "logind kills the rest")
		Expect(root.Job("survivor").Status(ctx)).To(Equal(running))

		By("a TERM that is no shutdown's leaves the job its exit code")
		run(ctx, root, "systemctl stop 'gardenboot-survivor-*.scope'")
		Expect(root.Job("survivor").Status(ctx)).To(Equal(sshtarget.JobStatus{State: sshtarget.JobExited, Code: 7}))
	})

	It("say so if cancelling leaves the child of a script's own sudo, and stop it on Sudo", patience, func(ctx context.Context) {
		cancelled := func(conn *sshtarget.Conn, seconds string) error {
			interrupted, cancel := context.WithCancel(ctx)
			defer cancel()
			cmd, out, result := conn.Shell(`sudo sh -c 'trap "" INT; echo started; exec sleep `+seconds+`'; true`), gbytes.NewBuffer(), make(chan error, 1)
			cmd.Stdout = out
			go func() { result <- cmd.Run(interrupted) }()
			Eventually(ctx, out).Should(gbytes.Say("started"))
			cancel()
			return <-result
		}
		conn := connect(ctx)
		Expect(cancelled(conn, "6001")).To(MatchError(ContainSubstring("may still be running")))
		Expect(cancelled(conn.Sudo(), "6002")).To(MatchError(context.Canceled))
		Eventually(ctx, func() string { return run(ctx, conn, "ps -eo args") }).ShouldNot(ContainSubstring("sleep 6002"))
	})

	for round := range 10 {
		call := []string{"WriteFile", "Sync"}[round%2]
		It(fmt.Sprintf("have every file whole and new after power cut %d, right after %s", round+1, call), patience, func(ctx context.Context) {
			root, version := connect(ctx).Sudo(), strings.Repeat(fmt.Sprintln("round", round), 10000)
			names := []string{"replaced", fmt.Sprintf("dir-%d/new", round)}
			if call == "Sync" {
				file := &fstest.MapFile{Data: []byte(version)}
				Expect(root.Sync(ctx, fstest.MapFS{names[0]: file, names[1]: file}, "/srv", sshtarget.SyncOptions{Mode: 0o644, DirMode: 0o755})).Error().NotTo(HaveOccurred())
			} else {
				// They take turns to be last, since a later flush covers for an earlier write.
				for i := range names {
					Expect(root.WriteFile(ctx, "/srv/"+names[(i+round/2)%2], strings.NewReader(version), 0o644)).To(Succeed())
				}
			}
			powerCycle(machine)
			got := run(ctx, connect(ctx), "cd /srv && cat "+strings.Join(names, " "))
			Expect(got).To(Equal(version+version), "got %d bytes that start with %.20q", len(got), got)
		})
	}

	DescribeTable("do not run a job again after a power cut", func(ctx context.Context, name, script string, want sshtarget.JobStatus) {
		job := detach(ctx, connect(ctx).Sudo(), name, script)
		if want != lost {
			Expect(job.Wait(ctx)).To(Succeed())
		}
		powerCycle(machine)
		root := connect(ctx).Sudo()
		Expect(detach(ctx, root, name, "exit 9").Status(ctx)).To(Equal(want))
		if want != lost {
			Expect(run(ctx, root, "cat /srv/result /var/lib/gardenboot/jobs/v1/finished/stdout")).To(Equal("result\nresult\n"))
		}
	},
		Entry("right after its start", patience, "started", "sleep 6000", lost),
		Entry("right after its end", patience, "finished", "echo result | tee /srv/result", sshtarget.JobStatus{State: sshtarget.JobExited}),
	)

	It("name cloud-init when it replaces a host key that we have remembered", patience, func(ctx context.Context) {
		run(ctx, connect(ctx).Sudo(), "cloud-init single --name ssh --frequency always && systemctl restart ssh")
		Expect(waitForMachine(ctx, portOf{machine}, knownHosts)).Error().To(And(
			MatchError(sshtarget.ErrHostKeyMismatch), MatchError(ContainSubstring("cloud-init replaced its keys"))))
	})
})
