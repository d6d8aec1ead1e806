package bootstrap_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The Connector", suite.FakeClock, func() {
	It("keeps the link when a handle is closed, and hands out copies", func() {
		w := newReadyWorld("m")
		s := w.boot("vm-m:22")
		conn := w.run().connector()
		for range 2 {
			host, err := conn.Connect(w.ctx, "m")
			Expect(err).NotTo(HaveOccurred())
			Expect(host.DialContext(w.ctx, "tcp", "vm-m:22")).NotTo(BeNil())
			Expect(host.Close()).To(Succeed())
		}
		Expect(s.logins.Load()).To(BeEquivalentTo(1))
		conn.Machines()[0].Addresses[0].Address = "changed"
		Expect(conn.Machines()[0].Addresses).To(Equal(hostname("vm-m")))
		Expect(conn.Connect(w.ctx, "n")).Error().To(And(MatchError(bootstrap.ErrUnknownMachine), MatchError(ContainSubstring(`["m"]`))))
	})

	DescribeTable("says that a Machine is gone when it was",
		func(successor ...change) {
			w := newReadyWorld("a", "m")
			m := &machinev1alpha1.Machine{ObjectMeta: named("m")}
			Expect(w.Delete(w.ctx, m)).To(Succeed())
			w.machine("m", func(m *machinev1alpha1.Machine) { m.UID = "1" })
			conn := w.run().connector()
			Expect(w.Delete(w.ctx, m)).To(Succeed())
			if len(successor) > 0 {
				w.machine("m", successor...)
			}
			Expect(conn.Connect(w.ctx, "m")).Error().To(MatchError(bootstrap.ErrMachineGone))
			var visited []string
			Expect(conn.Each(w.ctx, func(_ context.Context, m bootstrap.Machine, _ *sshtarget.Conn) error {
				visited = append(visited, m.Name)
				return nil
			})).To(MatchError(bootstrap.ErrMachineGone))
			Expect(visited).To(Equal([]string{"a"}))
		},
		Entry("deleted"),
		Entry("replaced", func(m *machinev1alpha1.Machine) { m.UID = "2" }),
		Entry("given up", func(m *machinev1alpha1.Machine) { m.UID = "1" }, inPhase("Failed")),
	)

	It("asks for one Machine in Connect, and once for all in Each", func() {
		w := newReadyWorld("a", "b")
		conn, selectors := new(bootstrap.Connector), []string{}
		w.intercept(interceptor.Funcs{List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			if len(conn.Machines()) > 0 {
				selectors = append(selectors, new(client.ListOptions).ApplyOptions(opts).AsListOptions().FieldSelector)
			}
			return c.List(ctx, list, opts...)
		}})
		conn = w.run().connector()
		Expect(conn.Connect(w.ctx, "b")).NotTo(BeNil())
		Expect(conn.Each(w.ctx, func(context.Context, bootstrap.Machine, *sshtarget.Conn) error { return nil })).To(Succeed())
		Expect(selectors).To(Equal([]string{"metadata.name=b", ""}))
	})

	It("works on when the bootstrap cluster no longer answers", func() {
		w := newReadyWorld("m")
		var silent atomic.Bool
		w.intercept(interceptor.Funcs{List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			if silent.Load() {
				<-ctx.Done()
				return ctx.Err()
			}
			return c.List(ctx, list, opts...)
		}})
		conn := w.run().connector()
		silent.Store(true)
		Expect(conn.Connect(w.ctx, "m")).NotTo(BeNil())
	})

	It("runs Each in parallel and bounded, past failures and panics", func() {
		var machines []string
		for i := range 40 {
			machines = append(machines, fmt.Sprintf("m%02d", i))
		}
		w, broken := newReadyWorld(machines...), errors.New("broken")
		conn := w.run().connector()
		var calls atomic.Int32
		release, done := make(chan struct{}), make(chan error, 1)
		go func() {
			done <- conn.Each(w.ctx, func(_ context.Context, m bootstrap.Machine, _ *sshtarget.Conn) error {
				calls.Add(1)
				<-release
				if m.Name == "m07" {
					panic("oops")
				}
				return map[string]error{"m03": broken}[m.Name]
			})
		}()
		Eventually(calls.Load).Should(BeEquivalentTo(32))
		Consistently(calls.Load).Should(BeEquivalentTo(32))
		close(release)
		err := <-done
		Expect(calls.Load()).To(BeEquivalentTo(40))
		var (
			first    *bootstrap.MachineError
			panicked *flow.PanicError
		)
		Expect(errors.As(err, &first) && errors.As(err, &panicked)).To(BeTrue())
		Expect(first).To(Equal(&bootstrap.MachineError{Machine: "m03", Err: broken}))
		Expect(panicked.Value).To(Equal("oops"))
	})

	It("deletes nothing on Disconnect, and still does on Close with a cancelled context", func() {
		w := newReadyWorld("m")
		jump := w.useBastion()
		run := w.run()
		w.answer(theBastion(), "Create", "Succeeded")
		conn := run.connector()
		Expect(conn.Disconnect()).To(Succeed())
		Eventually(jump.open.Load).Should(BeZero())
		Expect(conn.Connect(w.ctx, "m")).Error().To(MatchError(net.ErrClosed))
		Expect(w.get(theBastion())).To(Succeed())

		cancelled, cancel := context.WithCancel(w.ctx)
		cancel()
		_ = conn.Close(cancelled)
		Expect(w.get(theBastion())).To(beAbsent())
	})
})
