package bootstrap_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync/atomic"
	"syscall"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func beAbsent() OmegaMatcher { return MatchError(apierrors.IsNotFound, "IsNotFound") }

var _ = Describe("Run", suite.FakeClock, func() {
	DescribeTable("goes from nothing to a login through the bastion, on a bare fake client",
		func(adapt func(*world)) {
			w := newWorld()
			jump := w.useBastion()
			adapt(w)
			run := w.run()

			w.answer(theBastion(), "Create", "Succeeded")
			Eventually(jump.logins.Load).Should(BeEquivalentTo(1), "the bastion does not wait for the Worker")
			w.answer(theWorker(), "Create", "Succeeded")
			Eventually(w.transcript).Should(ContainSubstring("0 of 1 machines have an address"))
			machine := w.machine("m")

			conn := run.connector()
			Expect(names(conn.Machines())).To(Equal([]string{"m"}))
			Eventually(machine.user.Load).Should(Equal("gardener"))
			Expect(w.config.Worker.ResourceVersion).To(BeEmpty(), "the caller's Worker is copied")
			Expect(w.config.Bastion.Name).To(BeEmpty())

			Expect(conn.Close(w.ctx)).To(Succeed())
			Expect(conn.Close(w.ctx)).To(Succeed())
			Expect(w.get(theBastion())).To(beAbsent())
			Expect(w.get(theWorker())).To(Succeed())
			Eventually(machine.open.Load).Should(BeZero())
		},
		Entry("that can watch", func(*world) {}),
		Entry("that cannot", func(w *world) { w.config.Client = struct{ client.Client }{w.WithWatch} }),
		Entry("that throttles, fails, restarts and closes its watches", func(w *world) {
			var calls atomic.Int32
			fault := func() error {
				return map[int32]error{
					0: apierrors.NewTooManyRequests("slow down", 1), 3: apierrors.NewServiceUnavailable("starting"),
					6: &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED},
				}[calls.Add(1)%13]
			}
			w.intercept(interceptor.Funcs{
				Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
					if err := fault(); err != nil {
						return err
					}
					return c.Get(ctx, key, obj)
				},
				List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
					if err := fault(); err != nil {
						return err
					}
					return c.List(ctx, list, opts...)
				},
				Watch: func(context.Context, client.WithWatch, client.ObjectList, ...client.ListOption) (watch.Interface, error) {
					return watch.NewEmptyWatch(), nil
				},
			})
		}),
	)

	It("makes nothing twice when the answer to a create is lost", func() {
		w := newWorld()
		var creates atomic.Int32
		w.intercept(interceptor.Funcs{Create: func(ctx context.Context, c client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
			creates.Add(1)
			return errors.Join(c.Create(ctx, obj.DeepCopyObject().(client.Object)), &net.OpError{Op: "read", Err: syscall.ECONNRESET})
		}})
		w.machine("m")
		run := w.run()
		w.answer(theWorker(), "Create", "Succeeded")
		run.connector()
		Expect(creates.Load()).To(BeEquivalentTo(2), "the Worker and the host keys")
	})

	DescribeTable("removes the Bastion and not the Worker when cancelled in",
		func(step string, advance func(*world)) {
			w := newWorld()
			w.useBastion()
			ctx, cancel := context.WithCancel(w.ctx)
			run := w.start(func(_ context.Context, c bootstrap.Config) (*bootstrap.Connector, error) {
				return bootstrap.Run(ctx, c)
			})
			Eventually(w.get).WithArguments(theBastion()).Should(Succeed())
			advance(w)
			Eventually(w.transcript).Should(ContainSubstring(step))
			cancel()
			Expect(run.failure()).To(MatchError(context.Canceled))
			Expect(w.get(theBastion())).To(beAbsent())
			Expect(w.get(theWorker())).To(Succeed())
			var secrets corev1.SecretList
			Expect(w.List(w.ctx, &secrets)).To(Succeed())
			Expect(secrets.Items).To(BeEmpty())
		},
		Entry("the wait for the Worker", "Wait for Worker", func(*world) {}),
		Entry("the wait for machines", "Wait for machines", func(w *world) { w.answer(theWorker(), "Create", "Succeeded") }),
		Entry("the logins", "logged in to 0 of 1", func(w *world) {
			w.answer(theWorker(), "Create", "Succeeded")
			w.answer(theBastion(), "Create", "Succeeded")
			w.machine("m", unreachable)
		}),
	)

	It("stops waiting for a login when the Bastion is deleted", func() {
		w := newWorld()
		w.useBastion()
		w.machine("m", unreachable)
		run := w.run()
		w.answer(theWorker(), "Create", "Succeeded")
		w.answer(theBastion(), "Create", "Succeeded")
		Eventually(w.transcript).Should(ContainSubstring("logged in to 0 of 1"))
		Expect(w.Delete(w.ctx, theBastion())).To(Succeed())
		Expect(run.failure()).To(MatchError(bastion.ErrGone))
	})

	It("bounds a stuck deletion by Timeouts.Cleanup, and says what is left", func() {
		w := newReadyWorld("m")
		w.useBastion()
		w.config.Timeouts.Cleanup = brief
		run, b := w.run(), theBastion()
		w.edit(b, func() { b.Finalizers = []string{"extensions.gardener.cloud/bastion"} })
		w.answer(b, "Create", "Succeeded")
		Expect(run.connector().Close(w.ctx)).To(MatchError(And(ContainSubstring("Bastion "+namespace+"/root"), ContainSubstring("kubectl delete"))))
	})

	It("gives two runs at once one set of keys", func() {
		w := newWorld()
		w.useBastion()
		w.machine("m")
		first, second := w.run(), w.run()
		Eventually(func(g Gomega) {
			w.answer(theWorker(), "Create", "Succeeded")
			w.answer(theBastion(), "Create", "Succeeded")
			g.Expect([]chan struct{}{first.done, second.done}).To(HaveEach(BeClosed()))
		}).WithPolling(moment).Should(Succeed())
		Expect(first.connector().Machines()).To(Equal(second.connector().Machines()))
		var secrets corev1.SecretList
		Expect(w.List(w.ctx, &secrets)).To(Succeed())
		Expect(secrets.Items).To(HaveLen(2), "the bastion's keys and the host keys")
	})

	It("fails at once when it may not create the Bastion", func() {
		w := newReadyWorld("m")
		w.useBastion()
		w.intercept(interceptor.Funcs{Create: func(ctx context.Context, c client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
			if _, ok := obj.(*extensionsv1alpha1.Bastion); ok {
				return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role"))
			}
			return c.Create(ctx, obj)
		}})
		Expect(w.run().failure()).To(MatchError(ContainSubstring("the right to create the kind Bastion")))
	})
})

var _ = Describe("Attach", suite.FakeClock, func() {
	It("needs only the Worker's name, never writes it, and leaves a Run's Bastion", func() {
		w := newReadyWorld("m")
		w.useBastion()
		run := w.run()
		w.answer(theBastion(), "Create", "Succeeded")
		holder := run.connector()
		w.answer(theWorker(), "Reconcile", "Error", "ERR_INFRA_QUOTA_EXCEEDED")
		before := w.stored()

		w.config.Worker = theWorker()
		guest := w.start(bootstrap.Attach).connector()
		Expect(guest.Machines()).To(Equal(holder.Machines()))
		Expect(guest.Close(w.ctx)).To(Succeed())
		Expect(w.get(theBastion())).To(Succeed())
		Expect(w.stored()).To(Equal(before))

		Expect(holder.Close(w.ctx)).To(Succeed())
		Expect(w.get(theBastion())).To(beAbsent())
	})

	It("removes a Bastion that it made", func() {
		w := newReadyWorld("m")
		w.useBastion()
		attach := w.start(bootstrap.Attach)
		w.answer(theBastion(), "Create", "Succeeded")
		Expect(attach.connector().Close(w.ctx)).To(Succeed())
		Expect(w.get(theBastion())).To(beAbsent())
	})

	It("does not create a missing Worker", func() {
		w := newWorld()
		Expect(w.start(bootstrap.Attach).failure()).To(beAbsent())
		Expect(w.get(theWorker())).To(beAbsent())
	})
})

var _ = Describe("AttachOne", suite.FakeClock, func() {
	attachTo := func(w *world, name string) *outcome {
		return w.start(func(ctx context.Context, c bootstrap.Config) (*bootstrap.Connector, error) {
			return bootstrap.AttachOne(ctx, c, func(_ context.Context, machines []bootstrap.Machine) (bootstrap.Machine, error) {
				Expect(w.get(theBastion())).To(beAbsent())
				for _, m := range machines {
					if m.Name == name {
						return m, nil
					}
				}
				return bootstrap.Machine{}, bootstrap.ErrUnknownMachine
			})
		})
	}

	It("logs in to the chosen machine, while one is down and one is missing", func() {
		w := newReadyWorld("up", "missing", "down")
		Expect(w.Delete(w.ctx, &machinev1alpha1.Machine{ObjectMeta: named("missing")})).To(Succeed())
		down := &machinev1alpha1.Machine{ObjectMeta: named("down")}
		w.edit(down, func() { unreachable(down) })
		w.useBastion()
		attach := attachTo(w, "up")
		w.answer(theBastion(), "Create", "Succeeded")
		Expect(names(attach.connector().Machines())).To(Equal([]string{"up"}))
		Expect(attach.connector().Close(w.ctx)).To(Succeed())
		Expect(w.get(theBastion())).To(beAbsent())
	})

	It("opens no Bastion if the choice fails, or the machine has its own way", func() {
		w := newReadyWorld("m")
		w.useBastion()
		w.boot("own:22")
		w.config.Static = []bootstrap.Machine{{Name: "own", Addresses: hostname("own"), Via: w}}
		Expect(attachTo(w, "other").failure()).To(MatchError(bootstrap.ErrUnknownMachine))
		Expect(names(attachTo(w, "own").connector().Machines())).To(Equal([]string{"own"}))
		Expect(w.get(theBastion())).To(beAbsent())
		Expect(bootstrap.AttachOne(w.ctx, w.config, nil)).Error().To(MatchError(bootstrap.ErrInvalidConfig))
	})

	It("says when the machine needs a Bastion", func() {
		w := newReadyWorld("m")
		w.config.SSH.Via = nil
		Expect(attachTo(w, "m").failure()).To(MatchError(bootstrap.ErrNeedsBastion))
	})
})

var _ = Describe("AddTo", suite.FakeClock, func() {
	runGraph := func(w *world, g *flow.Graph) *outcome {
		return w.start(func(ctx context.Context, _ bootstrap.Config) (*bootstrap.Connector, error) {
			_, err := g.Run(ctx, flow.Options{})
			return nil, err
		})
	}

	It("removes an earlier run's Bastion when a second run fails before it takes that over", func() {
		w := newReadyWorld("m")
		w.useBastion()
		var refuse atomic.Bool
		w.intercept(interceptor.Funcs{
			Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
				if refuse.CompareAndSwap(true, false) {
					return errors.New("refused")
				}
				return c.Patch(ctx, obj, patch, opts...)
			},
		})
		g := flow.New("installer")
		conn, _ := bootstrap.AddTo(g, w.config)
		first := runGraph(w, g)
		w.answer(theBastion(), "Create", "Succeeded")
		Expect(first.failure()).To(Succeed())

		refuse.Store(true)
		Expect(runGraph(w, g).failure()).To(MatchError(ContainSubstring("refused")))
		Expect(w.get(theBastion())).To(beAbsent())
		Expect(conn.Close(w.ctx)).To(Succeed())
	})

	It("gives Prepare a copy that shares nothing with the caller's Config", func() {
		w := newWorld()
		w.useBastion()
		own := netip.MustParseAddr("192.0.2.1")
		options := w.config.Bastion
		options.Labels, options.DetectedIngress = map[string]string{"team": "a"}, []netip.Addr{own}
		options.Class, options.ProviderConfig = new(extensionsv1alpha1.ExtensionClassShoot), &runtime.RawExtension{Raw: []byte("{}")}
		w.config.SSH.Jumps = make([]sshtarget.Jump, 1)
		w.config.Prepare = func(_ context.Context, c *bootstrap.Config) error {
			c.Bastion.Labels["team"], c.Bastion.DetectedIngress[0] = "b", own.Next()
			*c.Bastion.Class, c.Bastion.ProviderConfig.Raw = "garden", nil
			c.SSH.Jumps[0].Target.Name = "other"
			return errors.New("enough")
		}
		Expect(w.run().failure()).To(MatchError(ContainSubstring("enough")))
		Expect(options.Labels).To(HaveKeyWithValue("team", "a"))
		Expect(options.DetectedIngress).To(ConsistOf(own))
		Expect(options.Class).To(HaveValue(BeEquivalentTo("shoot")))
		Expect(options.ProviderConfig.Raw).To(BeEquivalentTo("{}"))
		Expect(w.config.SSH.Jumps[0]).To(BeZero())
	})

	It("takes its inputs from earlier tasks, and serves later ones", func() {
		w := newReadyWorld("m")
		w.useBastion()
		var made []ssh.Signer
		g := flow.New("installer")
		keys := g.Add(flow.Task{Name: "Make keys", Run: func(context.Context) error { made = w.config.SSH.Signers; return nil }})
		conn, ready := bootstrap.AddTo(g, bootstrap.Config{Prepare: func(_ context.Context, c *bootstrap.Config) error {
			*c = w.config
			c.SSH.Signers = made
			return nil
		}}, keys)
		g.Add(flow.Task{Name: "Use", After: []flow.ID{ready}, Run: func(ctx context.Context) error {
			_, err := conn.Connect(ctx, "m")
			return err
		}})
		Expect(conn.Connect(w.ctx, "m")).Error().To(MatchError(bootstrap.ErrNotReady))
		Expect(conn.Machines()).To(BeEmpty())

		run := runGraph(w, g)
		w.answer(theBastion(), "Create", "Succeeded")
		Expect(run.failure()).To(Succeed())
		Expect(conn.Close(w.ctx)).To(Succeed())
		Expect(w.get(theBastion())).To(beAbsent())
	})

	It("plans no Bastion beside a Worker without one, and still opens one that Prepare adds", func() {
		w := newReadyWorld("m")
		w.useBastion()
		c, g := w.config, flow.New("installer")
		c.Bastion, c.Prepare = nil, func(_ context.Context, c *bootstrap.Config) error {
			c.Bastion = w.config.Bastion
			return nil
		}
		_, ready := bootstrap.AddTo(g, c)
		g.Add(flow.Task{Name: "Fail", After: []flow.ID{ready}, Run: func(context.Context) error { return context.Canceled }})
		Expect(g.Plan()).NotTo(ContainElement(HaveField("Name", "Deploy Bastion")))

		run := runGraph(w, g)
		w.answer(theBastion(), "Create", "Succeeded")
		Expect(run.failure()).To(MatchError(ContainSubstring("Fail")))
		Expect(w.get(theBastion())).To(beAbsent())
	})

	DescribeTable("hangs up when a later task fails, and the Bastion",
		func(keep bool, want OmegaMatcher) {
			w := newReadyWorld("m")
			jump := w.useBastion()
			w.config.Bastion.KeepOnFailure = keep
			g, broken := flow.New("installer"), errors.New("init failed")
			conn, ready := bootstrap.AddTo(g, w.config)
			g.Add(flow.Task{Name: "Init", After: []flow.ID{ready}, Run: func(context.Context) error { return broken }})
			run := runGraph(w, g)
			w.answer(theBastion(), "Create", "Succeeded")
			Expect(run.failure()).To(MatchError(broken))
			Eventually(jump.open.Load).Should(BeZero())
			Expect(w.get(theBastion())).To(want)
			Expect(conn.Close(w.ctx)).To(Succeed())
			Expect(w.get(theBastion())).To(want, "after a deferred Close too")
		},
		Entry("goes", false, beAbsent()),
		Entry("stays with KeepOnFailure", true, Succeed()),
	)

	It("can be in one graph twice, and run twice", func() {
		a, b, g := newReadyWorld("a"), newReadyWorld("b"), flow.New("two clusters")
		first, _ := bootstrap.AddTo(g, a.config)
		second, _ := bootstrap.AddTo(g, b.config)
		for range 2 {
			Expect(runGraph(a, g).failure()).To(Succeed())
			Expect(first.Connect(a.ctx, "a")).NotTo(BeNil())
			Expect(second.Connect(a.ctx, "b")).NotTo(BeNil())
		}
		Expect(errors.Join(first.Close(a.ctx), second.Close(a.ctx))).To(Succeed())
	})
})
