package handover_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"sync"
	"sync/atomic"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Run", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })

	It("takes an empty cluster to a kubeconfig", func() {
		w = newEmptyWorld()
		w.create(&appsv1.Deployment{ObjectMeta: named("machine-controller-manager")})
		var whenInitRan []string
		w.onInit(func(ctx context.Context, p *bootstraptest.Process) int {
			defer GinkgoRecover()
			whenInitRan = []string{
				string(stored[extensionsv1alpha1.Worker](w, "root").Status.LastOperation.Type),
				string(stored[extensionsv1alpha1.Infrastructure](w, "root").Status.LastOperation.Type),
				string(stored[extensionsv1alpha1.DNSRecord](w, "root-external").Status.LastOperation.Type),
				fmt.Sprint(*stored[appsv1.Deployment](w, "machine-controller-manager").Spec.Replicas),
			}
			return succeed(ctx, p)
		})
		result, first := w.finish(), w.Machines()[0]

		Expect(whenInitRan).To(Equal([]string{"Migrate", "Migrate", "Migrate", "0"}))
		Expect(w.Commands()).To(Equal([]bootstraptest.Command{{
			Machine: first.Name, Args: []string{"/opt/bin/gardenadm", "init", "-d", "/var/lib/gardenadm/manifests"},
			Dir: "/home/gardener", Sudo: true, Job: "handover-init",
		}}))
		Expect(string(w.output.Contents())).To(Equal("[" + first.Name + "] founded\n"))
		Expect(result.Machine.Name).To(Equal(first.Name))
		Expect(result.Kubeconfig).To(BeEquivalentTo(kubeconfig))
		Expect(handover.ReadRecord(w.ctx, w.Client, namespace)).To(Equal(handover.Record{Machine: first.Name, UID: result.Machine.UID, Init: "succeeded"}))
		Expect(stored[extensionsv1alpha1.Worker](w, "root").Spec.InfrastructureProviderStatus.Raw).To(ContainSubstring("InfrastructureStatus"))
		for _, file := range []string{"shoot.yaml", "shootstate.yaml"} {
			Expect(first.Files()).To(HaveKeyWithValue(handover.ManifestsDir+"/"+file, And(HaveField("Mode", fs.FileMode(0o600)), HaveField("Owner", "root"))))
		}
		Expect(first.Files()).NotTo(ContainElement(HaveField("Content", ContainSubstring("hunter2-cloud"))))
		Expect(w.Machines()[1].Files()).NotTo(HaveKey(handover.ManifestsDir))
		Expect(string(w.said.Contents())).NotTo(ContainSubstring("hunter2"))
	})

	It("writes nothing but the Bastion's objects in a rerun, even if the manifests have changed", func() {
		w.finish()
		w.config.Bootstrap.Worker.Spec.Pools[0].MachineType, w.config.Infrastructure.Spec.Region, w.config.DNSRecord.Spec.Name = "other", "other", "other"
		w.onWrite(func(obj client.Object) error {
			if _, ok := obj.(*extensionsv1alpha1.Bastion); !ok && !strings.Contains(obj.GetName(), "bastion") {
				return fmt.Errorf("wrote %T %s", obj, obj.GetName())
			}
			return nil
		})
		Expect(w.finish().Kubeconfig).To(BeEquivalentTo(kubeconfig))
		Expect(w.inits()).To(HaveLen(1))
	})

	It("finishes with one init after it was cut off at any write", func() {
		for cut := int32(1); ; cut++ {
			w = newWorld()
			w.create(&appsv1.Deployment{ObjectMeta: named("machine-controller-manager")})
			var writes atomic.Int32
			ctx, die := context.WithCancel(w.ctx)
			DeferCleanup(die)
			w.onWrite(func(client.Object) error {
				if writes.Add(1) >= cut {
					die()
					return errors.New("cut off")
				}
				return nil
			})
			result, err := handover.Run(ctx, w.config)
			if err == nil {
				Expect(result.Connector.Disconnect()).To(Succeed())
				Expect(cut).To(BeNumerically(">", 15))
				return
			}
			Expect(writes.Load()).To(BeNumerically(">=", cut), "failed by itself: %v", err)
			w.config.Bootstrap.Client = w.Client
			Expect(w.finish().Kubeconfig).To(BeEquivalentTo(kubeconfig), "cut at write %d", cut)
			Expect(w.inits()).To(Equal([]string{w.Machines()[0].Name}), "cut at write %d", cut)
			Expect(w.Machines()).To(HaveLen(2))
		}
	})

	It("runs init once for two runs at once", func() {
		w.config.Bootstrap.Bastion.Keep = true
		var runs sync.WaitGroup
		for range 2 {
			runs.Go(func() {
				defer GinkgoRecover()
				w.finish()
			})
		}
		runs.Wait()
		Expect(w.inits()).To(HaveLen(1))
	})

	It("migrates nothing before the login is known to work", func() {
		w.config.Bootstrap.SSH.User, w.config.Bootstrap.Timeouts.Login = "stranger", brief
		Expect(w.run()).Error().To(MatchError(sshtarget.ErrAuth))
		Expect(stored[extensionsv1alpha1.Worker](w, "root").Status.LastOperation.Type).To(BeEquivalentTo("Create"))
		Expect(handover.ReadRecord(w.ctx, w.Client, namespace)).Error().To(MatchError(handover.ErrNotFound))
	})

	It("serves an installer with its own init, which leaves the machines to the bootstrap cluster", func() {
		w.create(&appsv1.Deployment{ObjectMeta: named("machine-controller-manager"), Spec: appsv1.DeploymentSpec{Replicas: new(int32(1))}})
		w.config.SkipMigration, w.config.Manifests, w.config.DNSRecord = true, nil, nil
		w.config.Init = handover.Init{
			Before:  []handover.Task{shellTask("Install", "install it"), shellTask("Check", "check it")},
			Command: []string{"kubeadm", "init", "a b"}, Env: []string{"A=b"}, Kubeconfig: "/root/config",
		}
		w.Handle("", func(_ context.Context, p *bootstraptest.Process) int {
			p.Machine.WriteFile("/root/config", []byte(kubeconfig), 0o600)
			serveReadyCluster(p.Machine)
			return 0
		})
		w.finish()
		Expect(w.Commands()).To(HaveExactElements(
			And(HaveField("String()", "install it"), HaveField("Sudo", true)), HaveField("String()", "check it"),
			And(HaveField("Args", []string{"kubeadm", "init", "a b"}), HaveField("Env", []string{"A=b"}))))
		Expect(stored[extensionsv1alpha1.Worker](w, "root").Status.LastOperation.Type).To(BeEquivalentTo("Create"))
		Expect(stored[appsv1.Deployment](w, "machine-controller-manager").Spec.Replicas).To(HaveValue(BeEquivalentTo(1)))
		Expect(w.Machines()[0].Files()).NotTo(HaveKey(handover.ManifestsDir))
	})

	It("calls Prepare once, before it needs a client", func() {
		calls := 0
		w.config.Bootstrap.Client, w.config.Bootstrap.Prepare = nil, func(_ context.Context, c *bootstrap.Config) error {
			c.Client, calls = w.Client, calls+1
			return nil
		}
		w.finish()
		Expect(calls).To(Equal(1))
	})
})
