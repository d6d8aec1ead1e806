package bootstrap_test

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

type machineFunc = func(context.Context, bootstrap.Machine, *sshtarget.Conn) error

var _ = Describe("Work on a control plane", suite.FakeClock, func() {
	var (
		w       *bootstraptest.Env
		a, b, c *bootstraptest.Machine
		mu      sync.Mutex
		events  []string
		results []bootstrap.MachineResult
		errNo   = errors.New("no")
	)
	BeforeEach(func(ctx context.Context) {
		w, events, results = bootstraptest.New(GinkgoT(), bootstraptest.Options{Machines: 3}), nil, nil
		Expect(w.Client.Create(ctx, w.Config.Worker.DeepCopy())).To(Succeed())
		a, b, c = w.Machines()[0], w.Machines()[1], w.Machines()[2]
	})
	note := func(event string) {
		mu.Lock()
		defer mu.Unlock()
		events = append(events, event)
	}
	failOn := func(bad *bootstraptest.Machine) machineFunc {
		return func(_ context.Context, m bootstrap.Machine, _ *sshtarget.Conn) error {
			note(m.Name)
			if bad != nil && m.Name == bad.Name {
				return errNo
			}
			return nil
		}
	}
	outcomes := func() (all []string) {
		for _, r := range results {
			all = append(all, string(r.Outcome))
		}
		return all
	}

	DescribeTableSubtree("through", func(attach bool) {
		var each func(context.Context, machineFunc, ...bootstrap.EachOption) error
		BeforeEach(func(ctx context.Context) {
			each = func(ctx context.Context, fn machineFunc, options ...bootstrap.EachOption) error {
				return bootstrap.Each(ctx, w.Config, fn, append(options, bootstrap.Results(&results))...)
			}
			if attach {
				conn, err := bootstrap.Attach(ctx, w.Config)
				Expect(err).NotTo(HaveOccurred())
				DeferCleanup(conn.Disconnect)
				each = func(ctx context.Context, fn machineFunc, options ...bootstrap.EachOption) error {
					return conn.Each(ctx, fn, append(options, bootstrap.Results(&results))...)
				}
			}
		})

		It("stops at the first failure, unless told to go on", func(ctx context.Context) {
			Expect(each(ctx, failOn(b), bootstrap.AtOnce(1))).To(And(MatchError(errNo), MatchError(bootstrap.ErrSkipped)))
			Expect(events).To(Equal([]string{a.Name, b.Name}))
			Expect(outcomes()).To(Equal([]string{"succeeded", "failed", "skipped"}))
			Expect(each(ctx, failOn(b), bootstrap.AtOnce(1), bootstrap.KeepGoing())).To(MatchError(errNo))
			Expect(outcomes()).To(Equal([]string{"succeeded", "failed", "succeeded"}))
		})

		It("touches no machine while another is down, even one that was not named", func(ctx context.Context) {
			c.Down()
			Expect(each(ctx, failOn(nil), bootstrap.AtOnce(1))).To(MatchError(bootstrap.ErrSkipped))
			Expect(each(ctx, failOn(nil), bootstrap.AtOnce(1), bootstrap.Only(a.Name))).To(MatchError(ContainSubstring("machine " + c.Name)))
			Expect(events).To(BeEmpty())
			Expect(each(ctx, failOn(nil), bootstrap.Only(b.Name, a.Name, b.Name))).To(Succeed())
			Expect(results).To(HaveExactElements(HaveField("Machine", b.Name), HaveField("Machine", a.Name)))
		})

		It("stops when a machine that it has served goes down", func(ctx context.Context) {
			Expect(each(ctx, func(context.Context, bootstrap.Machine, *sshtarget.Conn) error {
				a.Down()
				return nil
			}, bootstrap.AtOnce(1))).To(MatchError(ContainSubstring("machine " + a.Name)))
			Expect(outcomes()).To(Equal([]string{"succeeded", "skipped", "skipped"}))
		})

		It("waits for the check before the next machine, and after the last", func(ctx context.Context) {
			tries := 0
			Expect(each(ctx, failOn(nil), bootstrap.WaitFor(func(context.Context, bootstrap.Machine, *sshtarget.Conn) error {
				if tries++; tries%3 != 0 {
					return errNo
				}
				note("passed")
				return nil
			}))).To(Succeed())
			Expect(events).To(Equal([]string{a.Name, "passed", b.Name, "passed", c.Name, "passed"}))
		})

		It("touches one machine alone if its check never passes", func(ctx context.Context) {
			never := func(context.Context, bootstrap.Machine, *sshtarget.Conn) error { return errNo }
			Expect(each(ctx, failOn(nil), bootstrap.WaitFor(never), bootstrap.WaitTimeout(time.Minute))).To(
				And(MatchError(errNo), MatchError(context.DeadlineExceeded), MatchError(ContainSubstring("after 1m0s"))))
			Expect(events).To(Equal([]string{a.Name}))
		})

		It("keeps to a limit, and lets work that has started end after a failure", func(ctx context.Context) {
			Expect(each(ctx, func(ctx context.Context, m bootstrap.Machine, _ *sshtarget.Conn) error {
				if time.Sleep(time.Minute); m.Name == a.Name {
					return errNo
				}
				time.Sleep(time.Minute)
				return ctx.Err()
			}, bootstrap.AtOnce(2))).To(MatchError(errNo))
			Expect(outcomes()).To(Equal([]string{"failed", "succeeded", "skipped"}))
		})

		It("does nothing for a list that is empty or has a wrong name", func(ctx context.Context) {
			Expect(each(ctx, failOn(nil), bootstrap.Only())).To(MatchError(bootstrap.ErrInvalidConfig))
			Expect(each(ctx, failOn(nil), bootstrap.Only(a.Name, "nobody"))).To(MatchError(bootstrap.ErrUnknownMachine))
			Expect(events).To(BeEmpty())
		})
	}, Entry("Each", false), Entry("a Connector", true))

	It("counts a terminating Machine as down", func(ctx context.Context) {
		w.Stall(bootstraptest.Machines)
		Expect(w.Client.Delete(ctx, &machinev1alpha1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: w.Config.Worker.Namespace, Name: c.Name}})).To(Succeed())
		Expect(bootstrap.Each(ctx, w.Config, failOn(nil), bootstrap.AtOnce(1), bootstrap.Results(&results))).To(MatchError(bootstrap.ErrSkipped))
		Expect(outcomes()).To(Equal([]string{"skipped", "skipped", "unreachable"}))
	})

	It("counts a missing Machine as down", func(ctx context.Context) {
		w.Stall(bootstraptest.Workers)
		w.Stall(bootstraptest.Machines)
		worker := w.Config.Worker.DeepCopy()
		Expect(w.Client.Get(ctx, client.ObjectKeyFromObject(worker), worker)).To(Succeed())
		worker.Spec.Pools[0].Minimum, worker.Spec.Pools[0].Maximum = 4, 4
		Expect(w.Client.Update(ctx, worker)).To(Succeed())
		Expect(bootstrap.Each(ctx, w.Config, failOn(nil), bootstrap.AtOnce(1))).To(MatchError(ContainSubstring("only 3 of 4 machines")))
		Expect(events).To(BeEmpty())
	})

	Describe("by Reboot", func() {
		// watch notes a machine's restart by the job that it ends. After that, its API
		// server is not ready for the given time.
		watch := func(ctx context.Context, unready map[*bootstraptest.Machine]time.Duration) map[*bootstraptest.Machine]*atomic.Int64 {
			readyAt := map[*bootstraptest.Machine]*atomic.Int64{a: {}, b: {}, c: {}}
			w.Handle("watch", func(ctx context.Context, p *bootstraptest.Process) int {
				<-ctx.Done()
				readyAt[p.Machine].Store(time.Now().Add(unready[p.Machine]).Unix())
				note(p.Machine.Name)
				return 0
			})
			for m := range readyAt {
				m.WriteFile("/etc/kubernetes/manifests/kube-apiserver.yaml", nil, 0o600)
				m.WriteFile("/etc/kubernetes/admin.conf", m.ServeAPI(6443, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
					if r.URL.Path != "/readyz" || time.Now().Unix() < readyAt[m].Load() {
						w.WriteHeader(http.StatusInternalServerError)
					}
				})), 0o600)
			}
			Expect(bootstrap.Each(ctx, w.Config, func(ctx context.Context, _ bootstrap.Machine, conn *sshtarget.Conn) error {
				_, err := conn.Command("watch").Detach(ctx, "watch")
				return err
			})).To(Succeed())
			return readyAt
		}
		restarted := func() []string {
			mu.Lock()
			defer mu.Unlock()
			return slices.Clone(events)
		}

		It("waits for each API server, and stops at one that does not come back", func(ctx context.Context) {
			watch(ctx, map[*bootstraptest.Machine]time.Duration{a: 50 * time.Second, b: time.Hour})
			Expect(bootstrap.Reboot(ctx, w.Config, bootstrap.WaitTimeout(time.Minute), bootstrap.Results(&results))).To(MatchError(ContainSubstring("/readyz")))
			Expect(restarted()).To(Equal([]string{a.Name, b.Name}))
			Expect(outcomes()).To(Equal([]string{"succeeded", "failed", "skipped"}))
		})

		It("restarts only the broken machine while an API server is not ready", func(ctx context.Context) {
			watch(ctx, nil)[c].Store(time.Now().Add(time.Hour).Unix())
			Expect(bootstrap.Reboot(ctx, w.Config, bootstrap.Only(a.Name))).To(MatchError(bootstrap.ErrSkipped))
			Expect(bootstrap.Reboot(ctx, w.Config, bootstrap.Only(c.Name))).To(Succeed())
			Expect(restarted()).To(Equal([]string{c.Name}))
		})

		It("needs a check for a control plane that it does not know", func(ctx context.Context) {
			w.FailCheck("no-control-plane", "k3s-server is running")
			Expect(bootstrap.Reboot(ctx, w.Config)).To(MatchError(bootstrap.ErrNeedsCheck))
			Expect(bootstrap.Reboot(ctx, w.Config, bootstrap.WaitFor(failOn(nil)))).To(Succeed())
			Expect(events).To(HaveLen(3))
		})
	})
})

var _ = DescribeTable("FindMachine", func(name, want string) {
	var machines []bootstrap.Machine
	for _, name := range []string{"cp-z1-x7k2p", "cp-z2-q4w9d", "metal", "metal-10", "7"} {
		machines = append(machines, bootstrap.Machine{Name: name})
	}
	m, err := bootstrap.FindMachine(machines, name)
	Expect(m.Name).To(Equal(want))
	Expect(errors.Is(err, bootstrap.ErrUnknownMachine)).To(Equal(want == ""))
},
	Entry("takes a unique part", "z1", "cp-z1-x7k2p"),
	Entry("prefers a whole name", "metal", "metal"),
	Entry("takes a number that is a whole name", "7", "7"),
	Entry("refuses a part of several", "cp", ""),
	Entry("refuses a position", "0", ""),
	Entry("refuses a number that is part of one name", "10", ""),
	Entry("refuses the name of a deleted machine that starts another's", "metal-1", ""),
	Entry("refuses a pattern", "z1.*", ""),
	Entry("refuses nothing", "", ""),
)
