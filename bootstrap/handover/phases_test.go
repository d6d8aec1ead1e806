package handover_test

import (
	"context"
	"io/fs"
	"strings"
	"sync/atomic"
	"testing/fstest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The order of a handover", suite.FakeClock, func() {
	const added = handover.ManifestsDir + "/added.yaml"
	var w *world
	start := func() {
		w = newWorld()
		w.config.Init.Before = []handover.Task{shellTask("Install", "install it"), {Name: "Add a manifest", Run: func(ctx context.Context, root *sshtarget.Conn) error {
			return root.WriteFile(ctx, added, strings.NewReader("# added"), 0o600)
		}}}
		w.config.Init.Checks = []handover.Task{shellTask("mine", "check it")}
		w.Handle("install it", bootstraptest.Reply(""))
		w.Handle("check it", bootstraptest.Reply(""))
	}
	BeforeEach(start)
	commands := func() (all []string) {
		for _, command := range w.Commands() {
			all = append(all, command.String())
		}
		return all
	}
	// untilMigrated calls the steps in the documented order, each as if in a new process.
	untilMigrated := func() *bootstrap.Connector {
		GinkgoHelper()
		Expect(w.steps().Preflight(w.ctx)).To(Succeed())
		Expect(w.steps().DeployCompanions(w.ctx)).To(Succeed())
		Expect(w.steps().DeployInfrastructure(w.ctx)).To(Succeed())
		machines, err := w.steps().BootstrapConfig(w.ctx)
		Expect(err).NotTo(HaveOccurred())
		conn, err := bootstrap.Run(w.ctx, machines)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(conn.Disconnect)
		Expect(w.steps().ChooseMachine(w.ctx, conn.Machines())).Error().NotTo(HaveOccurred())
		Expect(w.steps().DeployDNSRecord(w.ctx, conn)).To(Succeed())
		Expect(w.steps().PrepareMachine(w.ctx, conn)).To(Succeed())
		Expect(w.steps().ScaleDown(w.ctx)).To(Succeed())
		Expect(w.steps().Migrate(w.ctx)).To(Succeed())
		return conn
	}
	const gardenadmInit = "/opt/bin/gardenadm init -d " + handover.ManifestsDir

	It("is the same in Run and in Steps", func() {
		w.finish()
		Expect(commands()).To(Equal([]string{"install it", "check it", gardenadmInit}))
		ofRun, files := commands(), w.Machines()[0].Files()
		Expect(files).To(HaveKey(added))

		start()
		conn := untilMigrated()
		Expect(w.steps().SyncManifests(w.ctx, conn)).To(Succeed())
		Expect(w.steps().Init(w.ctx, conn)).To(Succeed())
		Expect(w.steps().FetchKubeconfig(w.ctx, conn)).To(BeEquivalentTo(kubeconfig))
		Expect(commands()).To(Equal(ofRun))
		Expect(w.Machines()[0].Files()).To(And(HaveKey(added), HaveKey(handover.ManifestsDir+"/shootstate.yaml"), HaveLen(len(files))))
	})

	It("lets Init prepare the machine again before a retry", func() {
		conn := untilMigrated()
		w.onInit(func(context.Context, *bootstraptest.Process) int { return 1 })
		Expect(w.steps().Init(w.ctx, conn)).To(MatchError(handover.ErrInitFailed))
		w.onInit(succeed)
		w.config.Init.Retry = true
		Expect(w.steps().Init(w.ctx, conn)).To(Succeed())
		Expect(commands()).To(Equal([]string{"install it", "check it", gardenadmInit, "install it", gardenadmInit}))
	})

	It("brings over manifests that have changed since PrepareMachine", func() {
		conn := untilMigrated()
		shoot, err := fs.ReadFile(w.config.Manifests, "shoot.yaml")
		Expect(err).NotTo(HaveOccurred())
		w.config.Manifests = fstest.MapFS{"shoot.yaml": {Data: shoot}, "late.yaml": {Data: []byte("# late")}}
		Expect(w.steps().SyncManifests(w.ctx, conn)).To(Succeed())
		Expect(w.steps().Init(w.ctx, conn)).To(Succeed())
		Expect(w.Machines()[0].Files()).To(And(HaveKey(handover.ManifestsDir+"/late.yaml"), HaveKey(added)))
	})

	It("has one preflight, and starts from the caller's Config in each run of a graph", func() {
		var preflights atomic.Int32
		w.config.Bootstrap.Client = interceptor.NewClient(w.Client, interceptor.Funcs{
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, o ...client.GetOption) error {
				if key.Name == "gardenlet" {
					preflights.Add(1)
				}
				return c.Get(ctx, key, obj, o...)
			},
		})
		var keys []int
		w.config.Bootstrap.SSH.Signers = nil
		w.config.Bootstrap.Prepare = func(_ context.Context, c *bootstrap.Config) error {
			keys = append(keys, len(c.SSH.Signers))
			return nil
		}
		g := flow.New("twice")
		result, _ := handover.AddTo(g, w.config)
		for range 2 {
			Expect(g.Run(w.ctx, flow.Options{})).Error().NotTo(HaveOccurred())
			Expect(result.Connector.Close(w.ctx)).To(Succeed())
		}
		Expect(preflights.Load()).To(BeEquivalentTo(2))
		Expect(keys).To(Equal([]int{0, 0}))
		Expect(w.config.Bootstrap.Worker.Spec.InfrastructureProviderStatus).To(BeNil())
	})
})
