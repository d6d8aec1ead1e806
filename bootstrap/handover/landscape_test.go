package handover_test

import (
	"context"
	"net/netip"
	"os"
	"path/filepath"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
	"github.com/gardenboot/gardenboot/test/rig/rbactest"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

// installer is what a process needs for a handover on the landscape.
type installer struct {
	Kubeconfig, Manifests, Output string
	Ingress                       netip.Prefix
}

func (i installer) client() (client.WithWatch, error) {
	cluster, err := clientcmd.BuildConfigFromFlags("", i.Kubeconfig)
	if err != nil {
		return nil, err
	}
	scheme := runtime.NewScheme()
	if err := bootstrap.AddToScheme(scheme); err != nil {
		return nil, err
	}
	cluster.QPS = -1
	return client.NewWithWatch(cluster, client.Options{Scheme: scheme})
}

func (i installer) config() (handover.Config, error) {
	c, err := handover.Load(os.DirFS(i.Manifests))
	if err != nil {
		return c, err
	}
	c.KubeconfigFile, c.Bootstrap.Bastion = i.Output, &bastion.Options{Ingress: []netip.Prefix{i.Ingress}}
	c.Bootstrap.Client, err = i.client()
	return c, err
}

// site is a spec's own shoot, with its manifests.
type site struct {
	shoot *landscape.Shoot
	job   installer
}

func newSite(ctx context.Context, land *landscape.Landscape, machines int32) *site {
	GinkgoHelper()
	shoot, err := land.NewShoot(ctx, landscape.ShootOptions{Bare: true})
	Expect(err).NotTo(HaveOccurred())
	suite.Cleanup(ctx, shoot.Close)
	dir := filepath.Join(land.Dir, shoot.Name)
	job := installer{Kubeconfig: shoot.Kubeconfig, Manifests: filepath.Join(dir, "manifests"), Output: filepath.Join(dir, "admin.conf"), Ingress: shoot.Ingress}
	Expect(shoot.WriteManifests(job.Manifests, machines)).To(Succeed())
	return &site{shoot, job}
}

func (s *site) config() handover.Config {
	GinkgoHelper()
	c, err := s.job.config()
	Expect(err).NotTo(HaveOccurred())
	c.Bootstrap.Observer, c.Init.Output = flow.Progress(GinkgoWriter), GinkgoWriter
	return c
}

// finish runs to the end, and asks the new API server through the tunnel.
func (s *site) finish(ctx context.Context, c handover.Config) *handover.Result {
	GinkgoHelper()
	result, err := handover.Run(ctx, c)
	Expect(err).NotTo(HaveOccurred())
	defer func() { Expect(result.Connector.Close(ctx)).To(Succeed()) }()
	kubeconfig, err := os.ReadFile(s.job.Output)
	Expect(err).NotTo(HaveOccurred())
	cluster, err := result.Connector.RESTConfig(ctx, result.Machine.Name, kubeconfig)
	Expect(err).NotTo(HaveOccurred())
	link, err := rest.HTTPClientFor(cluster)
	Expect(err).NotTo(HaveOccurred())
	server, err := discovery.NewDiscoveryClientForConfigAndClient(cluster, link)
	Expect(err).NotTo(HaveOccurred())
	Expect(server.RESTClient().Get().AbsPath("/readyz").DoRaw(ctx)).To(BeEquivalentTo("ok"))
	Expect(server.RESTClient().Get().AbsPath("/api/v1/secrets").DoRaw(ctx)).To(ContainSubstring("SecretList"))
	return result
}

func (s *site) chosen(ctx context.Context) *cloud.VM {
	GinkgoHelper()
	record, err := handover.ReadRecord(ctx, s.shoot.Client, s.shoot.Namespace)
	Expect(err).NotTo(HaveOccurred())
	return s.shoot.Cloud.Machine(record.Machine)
}

var _ = Describe("On the landscape, a handover", Label("real", "namespaces"), Ordered, ContinueOnFailure, func() {
	var (
		land     *landscape.Landscape
		together suite.Together
	)
	BeforeAll(func(ctx SpecContext) {
		var err error
		land, err = landscape.Start(ctx, landscape.Options{})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(land.Close)
	})

	together.It("goes from manifests to a kubeconfig that works, with the rights of examples/rbac, and a rerun writes nothing again", func(ctx context.Context) {
		s := newSite(ctx, land, 2)
		shoot := s.shoot
		rights, err := rbactest.Read(shoot, "../../examples/rbac/bootstrap.yaml", "../../examples/rbac/handover.yaml")
		Expect(err).NotTo(HaveOccurred())
		account, err := rbactest.Apply(ctx, shoot, rights)
		Expect(err).NotTo(HaveOccurred())
		c, output := s.config(), gbytes.NewBuffer()
		c.Bootstrap.Client, c.Init.Output = account.Client, output
		result := s.finish(ctx, c)
		vm := shoot.Cloud.Machine(result.Machine.Name)

		Expect(output).To(gbytes.Say(`\[%s\] gardenadm stand-in: run 1 of init, with 2 manifest files`, result.Machine.Name))
		Expect(landscape.InitRuns(shoot.Cloud.Machine(result.Connector.Machines()[1].Name))).To(BeZero())
		Expect(shoot.Cloud.Record(shoot.Domain())).To(Equal([]string{vm.InternalIP.String()}))
		Expect(shoot.Cloud.Running()).To(Equal(cloud.Counts{Machines: 2}))
		Expect(handover.Kubeconfig(ctx, shoot.Client, shoot.Namespace)).To(Equal(result.Kubeconfig))
		key := client.ObjectKey{Namespace: shoot.Namespace, Name: shoot.Name}
		var manager appsv1.Deployment
		Expect(shoot.Client.Get(ctx, client.ObjectKey{Namespace: shoot.Namespace, Name: "machine-controller-manager"}, &manager)).To(Succeed())
		Expect(manager.Status.Replicas).To(BeZero())

		text, err := vm.Host.ReadFile(handover.ManifestsDir + "/shootstate.yaml")
		Expect(err).NotTo(HaveOccurred())
		var state gardencorev1beta1.ShootState
		Expect(yaml.UnmarshalStrict(text, &state)).To(Succeed())
		Expect(state.Namespace + "/" + state.Name).To(Equal("garden/" + shoot.Name))
		Expect(state.Spec.Extensions).To(ConsistOf(HaveField("Kind", "Infrastructure")))
		Expect(machineState(&state)).To(And(HaveLen(2), HaveEach(And(HaveField("MachineSets", HaveLen(1)), HaveField("Machines", HaveLen(1))))))

		versions := func() (all []string) {
			for _, obj := range []extensionsv1alpha1.Object{&extensionsv1alpha1.Worker{}, &extensionsv1alpha1.Infrastructure{}} {
				Expect(shoot.Client.Get(ctx, key, obj)).To(Succeed())
				Expect(obj.GetExtensionStatus().GetLastOperation().Type).To(BeEquivalentTo("Migrate"))
				all = append(all, obj.GetResourceVersion())
			}
			var secrets corev1.SecretList
			Expect(shoot.Client.List(ctx, &secrets, client.InNamespace(shoot.Namespace))).To(Succeed())
			for _, secret := range secrets.Items {
				all = append(all, secret.ResourceVersion)
			}
			return all
		}
		before := versions()
		Expect(s.finish(ctx, c).Machine.Name).To(Equal(result.Machine.Name))
		Expect(versions()).To(Equal(before))
		Expect(landscape.InitRuns(vm)).To(Equal(1))

		By("correcting the credentials and the Cluster")
		for _, obj := range c.Companions {
			obj.SetLabels(map[string]string{"corrected": "true"})
		}
		steps, err := handover.NewSteps(c)
		Expect(err).NotTo(HaveOccurred())
		Expect(steps.DeployCompanions(ctx)).To(Succeed())
		Expect(account.Denied()).To(BeEmpty())
	})

	together.It("finds on a real machine what init would miss, and migrates nothing", func(ctx context.Context) {
		s := newSite(ctx, land, 1)
		shoot := s.shoot
		c := s.config()
		c.Bootstrap.Bastion.KeepOnFailure = true
		c.Init.Before = []handover.Task{shellTask("Spoil the machine", `set -e
			printf '\177ELF\0\0\0\0' >/opt/bin/gardenadm
			rm /usr/bin/ctr /var/lib/gardener-node-agent/machine-name /var/lib/gardenadm/manifests/shoot.yaml
			mkdir -p /etc/kubernetes && touch /etc/kubernetes/kubelet.conf
			printf '#!/bin/sh\necho 1000\n' >/usr/local/bin/date
			printf '#!/bin/sh\necho tmpfs 9000 8000 1024 89%% /\n' >/usr/local/bin/df
			chmod +x /usr/local/bin/date /usr/local/bin/df`)}
		Expect(handover.Run(ctx, c)).Error().To(MatchError(And(
			MatchRegexp(`init-program: ".*gardenadm`), MatchRegexp(`containerd: ".*ctr: `), ContainSubstring("has 1 MiB free"), ContainSubstring("its clock is -"),
			ContainSubstring("kubelet.conf exists"), ContainSubstring("holds no Shoot"), Not(ContainSubstring("tunnel:")))))
		vm := s.chosen(ctx)
		Expect(vm.Host.ReadFile("/var/lib/gardener-node-agent/machine-name")).To(HavePrefix(shoot.Namespace + "-control-plane-"))

		c.Init.Before = nil
		for _, fault := range []struct{ script, want string }{
			{`rm /usr/local/bin/date; echo AllowTcpForwarding no >/etc/ssh/sshd_config.d/1.conf`, `tunnel: .*AllowTcpForwarding`},
			{`echo ForceCommand false >/etc/ssh/sshd_config.d/1.conf`, `:\n  login: `},
		} {
			Expect(vm.Host.Run(ctx, fault.script)).Error().NotTo(HaveOccurred())
			Expect(vm.Host.RestartSSH(ctx)).To(Succeed())
			Expect(handover.Run(ctx, c)).Error().To(And(MatchError(handover.ErrCheckFailed), MatchError(MatchRegexp(fault.want))))
		}
		var worker extensionsv1alpha1.Worker
		Expect(shoot.Client.Get(ctx, client.ObjectKey{Namespace: shoot.Namespace, Name: shoot.Name}, &worker)).To(Succeed())
		Expect(worker.Status.LastOperation.Type).NotTo(BeEquivalentTo("Migrate"))

		By("tearing it down with the rights of examples/rbac")
		rights, err := rbactest.Read(shoot, "../../examples/rbac/bootstrap.yaml", "../../examples/rbac/handover.yaml", "../../examples/rbac/teardown.yaml")
		Expect(err).NotTo(HaveOccurred())
		account, err := rbactest.Apply(ctx, shoot, rights)
		Expect(err).NotTo(HaveOccurred())
		Expect(handover.Destroy(ctx, account.Client, shoot.Namespace, handover.DestroyOptions{Confirm: func(context.Context, []string) error { return nil }})).To(Succeed())
		Expect(shoot.Cloud.Running()).To(BeZero())
	})

	// Only the real sudo reads sudoers.
	It("finds that the login may not use sudo", Label("root"), func(ctx context.Context) {
		c := newSite(ctx, land, 1).config()
		c.Bootstrap.Bastion.KeepOnFailure = true
		c.Init.Before = []handover.Task{shellTask("Take sudo away", "rm /etc/sudoers.d/gardenboot; false")}
		Expect(handover.Run(ctx, c)).Error().To(MatchError(ContainSubstring("Take sudo away")))

		c.Init.Before = nil
		Expect(handover.Run(ctx, c)).Error().To(And(MatchError(handover.ErrCheckFailed), MatchError(MatchRegexp(`:\n  sudo: .*without a password`))))
	})

	together.It("reports a failed init in every rerun, keeps the old kubeconfig, and tries again when told to", func(ctx context.Context) {
		s := newSite(ctx, land, 1)
		Expect(os.WriteFile(s.job.Output, []byte("old"), 0o644)).To(Succeed())
		c := s.config()
		c.Bootstrap.Bastion.KeepOnFailure = true
		c.Init.Before = []handover.Task{shellTask("Break init", "touch "+landscape.FailInit)}
		Expect(handover.Run(ctx, c)).Error().To(MatchError(handover.ErrInitFailed))

		c.Init.Before = []handover.Task{shellTask("Mend init", "rm "+landscape.FailInit)}
		Expect(handover.Run(ctx, c)).Error().To(MatchError(ContainSubstring("exit status 1")))
		Expect(landscape.InitRuns(s.chosen(ctx))).To(Equal(1))
		Expect(os.ReadFile(s.job.Output)).To(BeEquivalentTo("old"))

		c.Init.Retry = true
		s.finish(ctx, c)
		Expect(landscape.InitRuns(s.chosen(ctx))).To(Equal(2))
	})
})
