package runner_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/runner"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

// The specs of examples/operator cover the handover.
var _ = Describe("A Runner", suite.FakeClock, func() {
	const namespace = "shoot--garden--root"
	var (
		ctx   = context.Background()
		env   *bootstraptest.Env
		runs  *runner.Runner
		stop  func()
		req   runner.Request
		work  func(context.Context, *bootstrap.Connector) error
		calls atomic.Int32
	)
	start := func() {
		ctx, cancel := context.WithCancel(ctx)
		r, stopped := runs, make(chan struct{})
		go func() { defer close(stopped); _ = r.Start(ctx) }()
		stop = func() { cancel(); <-stopped }
	}
	restart := func() { stop(); runs = &runner.Runner{}; start() }
	BeforeEach(func() {
		env, runs = bootstraptest.New(GinkgoT(), bootstraptest.Options{}), &runner.Runner{}
		req = runner.Request{Owner: &corev1.Service{ObjectMeta: metav1.ObjectMeta{
			Namespace: "default", Name: "first", UID: "0b6f6c0e-5a0c-4a3e-9f55-2f1d0a7c9b11", Generation: 1,
		}}}
		calls.Store(0)
		work = func(context.Context, *bootstrap.Connector) error { calls.Add(1); return nil }
		start()
		DeferCleanup(func() { stop() })
	})
	// after makes a call, lets time pass on the fake clock, and makes it again.
	after := func(d time.Duration, call func() runner.Status) runner.Status {
		call()
		time.Sleep(d)
		return call()
	}
	boot := func() runner.Status { return runs.Bootstrap(ctx, req, env.Config, work) }
	destroy := func() runner.Status {
		return runs.Destroy(ctx, req, env.Client, namespace, handover.DestroyOptions{})
	}
	be := func(state runner.State, reason string) OmegaMatcher {
		return And(HaveField("State", state), HaveField("Conditions", ContainElement(And(HaveField("Type", runner.ConditionReady), HaveField("Reason", reason)))))
	}
	done := be(runner.Done, runner.ReasonSucceeded)
	bastions := func() ([]bastion.Info, error) { return bastion.List(ctx, env.Client, namespace) }
	worker := func() (*extensionsv1alpha1.Worker, error) {
		obj := &extensionsv1alpha1.Worker{}
		return obj, env.Client.Get(ctx, client.ObjectKeyFromObject(env.Config.Worker), obj)
	}
	claim := func() *corev1.ConfigMap {
		return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "gardenboot-owner"}}
	}

	It("does the work once for each revision, also across a restart, and frees the namespace after a tear-down", func() {
		Expect(after(time.Minute, boot)).To(And(done, HaveField("Conditions", HaveLen(3))))
		restart()
		Expect(after(time.Minute, boot)).To(done)
		Expect(calls.Load()).To(BeEquivalentTo(1))
		req.Revision = "again"
		Expect(after(time.Minute, boot)).To(done)
		Expect(calls.Load()).To(BeEquivalentTo(2))
		Expect(bastions()).To(BeEmpty())

		Expect(after(time.Minute, destroy)).To(be(runner.Done, runner.ReasonDeleted))
		Expect(env.Machines()).To(BeEmpty())
		req.Owner.SetUID("another")
		Expect(after(time.Minute, boot)).To(done)
	})

	It("reads what version 1 has stored", func() {
		text, err := os.ReadFile("testdata/owner-v1.yaml")
		Expect(err).NotTo(HaveOccurred())
		var stored corev1.ConfigMap
		Expect(yaml.UnmarshalStrict(text, &stored)).To(Succeed())
		Expect(env.Client.Create(ctx, &stored)).To(Succeed())
		Expect(after(time.Minute, boot)).To(done)
		Expect(calls.Load()).To(BeZero())
	})

	It("does nothing until it is the leader, or after it has stopped", func() {
		stop()
		Expect(after(time.Minute, boot)).To(BeZero())
		runs = &runner.Runner{}
		Expect(after(time.Minute, boot)).To(BeZero())
		Expect(env.Machines()).To(BeEmpty())
		start()
		Expect(after(time.Minute, boot)).To(done)
	})

	It("takes no revision for finished that a later one has begun to undo", func() {
		Expect(after(time.Minute, boot)).To(done)
		succeed := work
		req.Revision, work = "broken", func(context.Context, *bootstrap.Connector) error { return errors.New("not now") }
		Expect(after(time.Minute, boot)).To(be(runner.Waiting, runner.ReasonRetrying))
		Expect(bastions()).To(HaveLen(1))
		req.Revision, work = "", succeed
		Expect(after(time.Minute, boot)).To(done)
		Expect(calls.Load()).To(BeEquivalentTo(2))
		Expect(bastions()).To(BeEmpty())
	})

	It("labels what it makes, and refers to no owner in another namespace", func() {
		req.Labels = map[string]string{"team": "a", "app.kubernetes.io/managed-by": "us"}
		Expect(after(time.Minute, boot)).To(done)
		Expect(worker()).To(And(HaveField("Labels", HaveKeyWithValue("team", "a")), HaveField("OwnerReferences", BeEmpty())))
		keys := &corev1.Secret{}
		Expect(env.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "gardenboot-host-keys"}, keys)).To(Succeed())
		Expect(keys.Labels).To(Equal(map[string]string{"team": "a", "app.kubernetes.io/managed-by": "gardenboot", runner.OwnerLabel: string(req.Owner.GetUID())}))
	})

	It("keeps the garbage collector off a Worker that names an owner of its own", func() {
		env.Config.Worker.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Service", Name: "other", UID: "other"}}
		Expect(after(time.Minute, boot)).To(done)
		Expect(worker()).To(HaveField("OwnerReferences", ConsistOf(HaveField("Name", "other"), HaveField("Kind", "Namespace"))))
	})

	It("neither adopts nor deletes a Worker that a person has made, until it is told to", func() {
		conn, err := bootstrap.Run(ctx, env.Config)
		Expect(err).NotTo(HaveOccurred())
		Expect(conn.Close(ctx)).To(Succeed())
		Expect(after(time.Minute, boot)).To(be(runner.Failed, runner.ReasonNotOwner))
		Expect(after(time.Minute, destroy)).To(be(runner.Done, runner.ReasonDeleted))
		Expect(env.Machines()).To(HaveLen(1))

		byHand := claim()
		byHand.Data = map[string]string{"uid": string(req.Owner.GetUID())}
		Expect(env.Client.Create(ctx, byHand)).To(Succeed())
		Expect(after(time.Minute, boot)).To(done)
	})

	It("knows its Worker after somebody has deleted the ConfigMap", func() {
		Expect(after(time.Minute, boot)).To(done)
		Expect(env.Client.Delete(ctx, claim())).To(Succeed())
		Expect(after(time.Minute, destroy)).To(be(runner.Done, runner.ReasonDeleted))
		Expect(env.Machines()).To(BeEmpty())
	})

	DescribeTable("refuses a changed namespace, also after a restart and in a tear-down, and removes the Bastion", func(owner string) {
		other := claim()
		other.Namespace, other.Data = "other", map[string]string{"uid": owner}
		Expect(env.Client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: other.Namespace}})).To(Succeed())
		if owner != "" {
			Expect(env.Client.Create(ctx, other)).To(Succeed())
		}
		work = func(context.Context, *bootstrap.Connector) error { return errors.New("not now") }
		Expect(after(time.Minute, boot)).To(be(runner.Waiting, runner.ReasonRetrying))
		Expect(bastions()).To(HaveLen(1))

		restart()
		env.Config.Worker.Namespace, req.Revision = other.Namespace, "moved"
		refused := And(be(runner.Failed, runner.ReasonInvalidConfig), HaveField("Err", MatchError(ContainSubstring("was "+namespace))))
		Expect(after(time.Minute, boot)).To(refused)
		Expect(bastions()).To(BeEmpty())
		Expect(after(time.Minute, func() runner.Status {
			return runs.Destroy(ctx, req, env.Client, other.Namespace, handover.DestroyOptions{})
		})).To(refused)
		Expect(env.Machines()).To(HaveLen(1))

		req.Revision = "back"
		Expect(after(time.Minute, destroy)).To(be(runner.Done, runner.ReasonDeleted))
		Expect(env.Machines()).To(BeEmpty())
	}, Entry("if the new one is free", ""), Entry("if the new one is another's", "another"))

	DescribeTable("tears down a DNSRecord that it did not make", func(handOver func(*handover.Config), reason string, left int) {
		env.Handle("own-init", bootstraptest.FoundCluster)
		Expect(env.Client.Create(ctx, &extensionsv1alpha1.DNSRecord{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "theirs"},
			Spec: extensionsv1alpha1.DNSRecordSpec{
				DefaultSpec: env.Config.Worker.Spec.DefaultSpec, SecretRef: env.Config.Worker.Spec.SecretRef,
				Name: "api.example.test", RecordType: extensionsv1alpha1.DNSRecordTypeA, Values: []string{"192.0.2.1"},
			},
		})).To(Succeed())
		Expect(after(time.Minute, boot)).To(done)
		if handOver != nil {
			c := handover.Config{Bootstrap: env.Config, Init: handover.Init{Command: []string{"own-init"}}}
			handOver(&c)
			Expect(after(time.Minute, func() runner.Status { return runs.Handover(ctx, req, c, nil) }).Conditions[0].Reason).To(Equal(reason))
		}
		Expect(after(time.Minute, func() runner.Status {
			return runs.Destroy(ctx, req, env.Client, namespace, handover.DestroyOptions{Force: true})
		})).To(be(runner.Done, runner.ReasonDeleted))
		var records extensionsv1alpha1.DNSRecordList
		Expect(env.Client.List(ctx, &records)).To(Succeed())
		Expect(records.Items).To(HaveLen(left))
		Expect(env.Machines()).To(BeEmpty())
	},
		Entry("not after a bootstrap", nil, "", 1),
		Entry("not after a handover that was refused", func(c *handover.Config) { c.Timeout = -1 }, runner.ReasonInvalidConfig, 1),
		Entry("after a handover, which has taken it over", func(*handover.Config) {}, runner.ReasonSucceeded, 0),
	)

	It("refers to the Namespace as it is now, if that was made anew between two attempts", func() {
		req.Owner.SetNamespace("")
		work = func(context.Context, *bootstrap.Connector) error { return errors.New("not now") }
		Expect(after(5*time.Second, boot)).To(be(runner.Waiting, runner.ReasonRetrying))
		anew := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}
		Expect(env.Client.Delete(ctx, anew)).To(Succeed())
		Expect(env.Client.Create(ctx, anew)).To(Succeed())
		Expect(handover.Destroy(ctx, env.Client, namespace, handover.DestroyOptions{Confirm: func(context.Context, []string) error { return nil }})).To(Succeed())
		time.Sleep(time.Minute)
		Expect(worker()).To(HaveField("OwnerReferences", ContainElement(HaveField("UID", anew.UID))))
		Expect(env.Client.Get(ctx, client.ObjectKeyFromObject(claim()), claim())).To(Succeed())
	})

	It("reports a failure for good without waiting until the Bastion is gone", func() {
		work = func(context.Context, *bootstrap.Connector) error {
			env.Stall(bootstraptest.Bastions)
			return flow.Permanent(errors.New("never"))
		}
		Expect(after(time.Minute, boot)).To(be(runner.Failed, runner.ReasonRefused))
		Expect(bastions()).To(HaveLen(1))
	})

	It("refuses a second controller, which would take the first one's wake-ups", func() {
		watch := func() error {
			queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[reconcile.Request]())
			defer queue.ShutDown()
			return runs.Source().Start(ctx, queue)
		}
		Expect(watch()).To(Succeed())
		Expect(watch()).To(MatchError(ContainSubstring("another controller")))
	})

	DescribeTable("after a failure for good", func(change func(*bastion.Options), left int) {
		change(env.Config.Bastion)
		work = func(context.Context, *bootstrap.Connector) error {
			calls.Add(1)
			return flow.Permanent(errors.New("never"))
		}
		Expect(after(30*time.Minute, boot)).To(be(runner.Failed, runner.ReasonRefused))
		Expect(calls.Load()).To(BeEquivalentTo(1))
		Expect(bastions()).To(HaveLen(left))
	},
		Entry("removes the Bastion", func(*bastion.Options) {}, 0),
		Entry("heeds KeepOnFailure", func(o *bastion.Options) { o.KeepOnFailure = true }, 1),
		Entry("heeds Keep", func(o *bastion.Options) { o.Keep = true }, 1),
	)

	DescribeTable("leaves the Bastion to a person who", func(keep bool) {
		var guest *bootstrap.Connector
		c := env.Config
		c.Bastion = new(*c.Bastion)
		c.Bastion.Keep = keep
		work = func(context.Context, *bootstrap.Connector) (err error) {
			if guest, err = bootstrap.Attach(ctx, c); err == nil && keep {
				return guest.Close(ctx)
			}
			return err
		}
		Expect(after(time.Minute, boot)).To(done)
		Expect(bastions()).To(HaveLen(1))
		Expect(guest.Close(ctx)).To(Succeed())
		Expect(bastions()).To(WithTransform(func(left []bastion.Info) bool { return len(left) == 1 }, Equal(keep)))
	}, Entry("is logged in", false), Entry("has kept it", true))

	It("says that a Bastion cannot be deleted, and goes on trying", func() {
		var heal func()
		work = func(context.Context, *bootstrap.Connector) error {
			heal = env.Fail(bootstraptest.Bastions, "the cloud is busy")
			return nil
		}
		Expect(after(16*time.Minute, boot)).To(And(done, HaveField("Conditions", ContainElement(HaveField("Message", ContainSubstring("the cloud is busy"))))))
		heal()
		Expect(after(time.Minute, boot)).To(And(done, HaveField("Conditions", HaveEach(HaveField("Message", BeEmpty())))))
		Expect(bastions()).To(BeEmpty())
	})

	It("keeps a command's output, a stack and a known Secret out of a message, and that short", func() {
		env.Handle("setup", func(_ context.Context, p *bootstraptest.Process) int {
			fmt.Fprintln(p.Stderr, "joining with abcdef.0123456789abcdef")
			return 3
		})
		work = func(ctx context.Context, conn *bootstrap.Connector) error {
			keys := &corev1.Secret{}
			err := env.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "gardenboot-bastion-root"}, keys)
			panic(errors.Join(err, conn.Each(ctx, func(ctx context.Context, _ bootstrap.Machine, host *sshtarget.Conn) error {
				return host.Command("setup").Run(ctx)
			}), fmt.Errorf("%s\x1b%s", keys.Data["client-key"], strings.Repeat("ä", 40000))))
		}
		message := after(5*time.Second, boot).Conditions[0].Message
		Expect(message).To(And(ContainSubstring("exit status 3"), Not(MatchRegexp(`abcdef|PRIVATE KEY|\x1b|goroutine`))))
		Expect(len(message)).To(BeNumerically("<", 2100))
	})

	It("shuts down within its grace while a cancelled tear-down waits for a Bastion to go", func() {
		Expect(after(time.Minute, boot)).To(done)
		record := claim()
		record.Name, record.Annotations = "gardenboot-handover", map[string]string{"gardenboot/format": "1"}
		record.Data = map[string]string{"machine": env.Machines()[0].Name, "init": "failed"}
		Expect(env.Client.Create(ctx, record)).To(Succeed())
		env.Fail(bootstraptest.Bastions, "the cloud is busy")
		runs.Destroy(ctx, req, env.Client, namespace, handover.DestroyOptions{Login: func(_ context.Context, c *bootstrap.Config) error {
			c.Bastion, c.SSH = env.Config.Bastion, env.Config.SSH
			return nil
		}})
		time.Sleep(time.Minute)
		Expect(bastions()).To(HaveLen(1))
		began := time.Now()
		stop()
		Expect(time.Since(began)).To(BeNumerically("<", 30*time.Second), "on the fake clock")
		Expect(env.Machines()).To(HaveLen(1))
	})

	DescribeTable("refuses", func(spoil func()) {
		spoil()
		Expect(after(time.Millisecond, boot)).To(And(be(runner.Failed, runner.ReasonInvalidConfig), HaveField("Err", MatchError(bootstrap.ErrInvalidConfig))))
		Expect(env.Client.Get(ctx, client.ObjectKeyFromObject(claim()), claim())).To(MatchError(apierrors.IsNotFound, "IsNotFound"))
	},
		Entry("no owner", func() { req.Owner = nil }),
		Entry("an owner that was never stored", func() { req.Owner.SetUID("") }),
		Entry("no client", func() { env.Config.Client = nil }),
		Entry("a client that cannot watch, as a manager's", func() { env.Config.Client = struct{ client.Client }{env.Client} }),
		Entry("no Worker", func() { env.Config.Worker = nil }),
		Entry("no namespace", func() { env.Config.Worker.Namespace = "" }),
		Entry("a Bastion in another namespace", func() { env.Config.Bastion.Namespace = "default" }),
		Entry("no key", func() { env.Config.SSH.Signers = nil }),
		Entry("a label that is none", func() { req.Labels = map[string]string{"a b": "c"} }),
		Entry("the label by which a tear-down deletes", func() { req.Labels = map[string]string{"app.kubernetes.io/managed-by": "gardenboot"} }),
	)

	It("refuses Init.Retry", func() {
		Expect(after(time.Millisecond, func() runner.Status {
			return runs.Handover(ctx, req, handover.Config{Bootstrap: env.Config, Init: handover.Init{Command: []string{"init"}, Retry: true}}, nil)
		})).To(be(runner.Failed, runner.ReasonInvalidConfig))
	})
})
