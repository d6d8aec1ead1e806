package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/runner"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
	"github.com/gardenboot/gardenboot/test/rig/rbactest"
)

var _ = Describe("On the landscape, the operator", Label("real", "namespaces"), func() {
	It("survives a kill and a shutdown during init, and a foreground deletion costs no machine until it is forced", func(ctx SpecContext) {
		SetDefaultEventuallyTimeout(4 * time.Minute)
		SetDefaultEventuallyPollingInterval(200 * time.Millisecond)
		land, err := landscape.Start(ctx, landscape.Options{})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(land.Close)
		shoot, err := land.NewShoot(ctx, landscape.ShootOptions{Bare: true, BootDelay: 5 * time.Second})
		Expect(err).NotTo(HaveOccurred())
		programs, err := landscape.ControlPlanePrograms()
		Expect(err).NotTo(HaveOccurred())
		kubectl := func(args ...string) {
			GinkgoHelper()
			out, err := exec.CommandContext(ctx, programs[2], append([]string{"--kubeconfig", land.Kubeconfig, "--cache-dir", land.Dir, "-n", shoot.Namespace}, args...)...).CombinedOutput()
			Expect(err).NotTo(HaveOccurred(), "%s", out)
		}
		start := func(cmd *exec.Cmd) *gexec.Session {
			GinkgoHelper()
			session, err := gexec.Start(cmd, GinkgoWriter, GinkgoWriter)
			Expect(err).NotTo(HaveOccurred())
			DeferCleanup(func() { session.Kill().Wait() })
			return session
		}

		By("following docs/controller.md, with the rights of the example")
		dir := filepath.Join(land.Dir, "manifests")
		Expect(shoot.WriteManifests(dir, 1)).To(Succeed())
		kubectl("apply", "-f", "crd.yaml")
		kubectl("wait", "--for=condition=Established", "-f", "crd.yaml")
		rights, err := rbactest.Read(shoot, "../rbac/bootstrap.yaml", "../rbac/handover.yaml", "../rbac/teardown.yaml", "rbac.yaml")
		Expect(err).NotTo(HaveOccurred())
		account, err := rbactest.Apply(ctx, shoot, rights)
		Expect(err).NotTo(HaveOccurred())
		kubeconfig := withToken(land.Kubeconfig, account.Token)
		operator := func() *gexec.Session {
			self, err := os.Executable()
			Expect(err).NotTo(HaveOccurred())
			cmd := exec.Command(self, "-kubeconfig", kubeconfig, "-namespace", shoot.Namespace, "-ingress", shoot.Ingress.String())
			cmd.Env = append(os.Environ(), operatorEnv+"=1")
			return start(cmd)
		}
		start(exec.Command(programs[4], "--kubeconfig", land.Kubeconfig, "--controllers=garbage-collector-controller", "--leader-elect=false", "--secure-port=0"))
		woken := watchOwned(land, shoot.Namespace, &extensionsv1alpha1.Worker{}, &extensionsv1alpha1.Bastion{}, &corev1.Secret{}, &corev1.ConfigMap{})
		first := operator()
		kubectl("create", "secret", "generic", "root", "--from-file", dir)
		kubectl("apply", "-f", "installation.yaml")

		admin := adminClient(land)
		installation := func() (*Installation, error) {
			obj := &Installation{}
			return obj, admin.Get(ctx, client.ObjectKey{Namespace: shoot.Namespace, Name: "root"}, obj)
		}
		named := client.ObjectKey{Namespace: shoot.Namespace, Name: shoot.Name}
		bastion := func() (*extensionsv1alpha1.Bastion, error) {
			obj := &extensionsv1alpha1.Bastion{}
			return obj, admin.Get(ctx, named, obj)
		}

		By("killing it during init")
		vm := holdInit(ctx, shoot)
		Eventually(landscape.InitRuns).WithArguments(vm).Should(Equal(1))
		first.Kill().Wait()
		left, err := bastion()
		Expect(err).NotTo(HaveOccurred())

		By("stopping the next leader during the same init")
		second := operator()
		Eventually(bastion).Should(HaveField("Annotations", Not(HaveKeyWithValue("gardenboot/holder", left.Annotations["gardenboot/holder"]))))
		Eventually(installation).Should(haveReason(runner.ConditionMachinesReached, runner.ReasonSucceeded))
		Eventually(second.Signal(syscall.SIGTERM)).Should(gexec.Exit(0))
		Expect(bastion()).To(And(HaveField("UID", left.UID), HaveField("DeletionTimestamp", BeNil())))

		operator()
		Expect(vm.Host.Run(ctx, "rm "+landscape.HoldInit)).Error().NotTo(HaveOccurred())
		Eventually(installation).Should(beReady(runner.ReasonSucceeded))
		Expect(landscape.InitRuns(vm)).To(Equal(1))
		Expect(shoot.Cloud.Running()).To(Equal(cloud.Counts{Machines: 1}))

		By("having woken a controller through Owns, for each kind")
		Eventually(woken).Should(ConsistOf("Worker root", "Bastion root", "Secret root", "ConfigMap root"))

		By("deleting the Installation in the foreground")
		kubectl("delete", "installation", "root", "--cascade=foreground", "--wait=false")
		for name, obj := range map[string]client.Object{
			shoot.Name: &extensionsv1alpha1.Worker{}, "gardenboot-handover": &corev1.ConfigMap{}, "gardenboot-ssh-keypair": &corev1.Secret{}, "cloudprovider": &corev1.Secret{},
		} {
			// The garbage collector has seen the object once our reference is gone.
			Eventually(func() (client.Object, error) {
				return obj, admin.Get(ctx, client.ObjectKey{Namespace: shoot.Namespace, Name: name}, obj)
			}).Should(And(HaveField("OwnerReferences", ConsistOf(HaveField("Kind", "Namespace"))), HaveField("DeletionTimestamp", BeNil())))
		}
		Eventually(installation).Should(beReady(runner.ReasonClusterOwnsMachines))
		Expect(shoot.Cloud.Running()).To(Equal(cloud.Counts{Machines: 1}))

		kubectl("patch", "installation", "root", "--type=merge", "-p", `{"spec":{"forceDelete":true}}`)
		kubectl("wait", "--for=delete", "installation/root", "--timeout=4m")
		Expect(shoot.Cloud.Running()).To(BeZero())
	})
})

// watchOwned runs a manager with a controller for each kind, which only Owns can wake.
// woken returns the kinds that have woken theirs, each with the Installation's name.
func watchOwned(land *landscape.Landscape, namespace string, kinds ...client.Object) (woken func() []string) {
	GinkgoHelper()
	mgr, err := manager.New(land.Config, manager.Options{
		Scheme: adminClient(land).Scheme(), Logger: GinkgoLogr, Metrics: metrics.Options{BindAddress: "0"},
		Cache: cache.Options{DefaultNamespaces: map[string]cache.Config{namespace: {}}}, Controller: config.Controller{SkipNameValidation: new(true)},
	})
	Expect(err).NotTo(HaveOccurred())
	var mu sync.Mutex
	seen := sets.New[string]()
	never := builder.WithPredicates(predicate.NewPredicateFuncs(func(client.Object) bool { return false }))
	for _, kind := range kinds {
		Expect(builder.ControllerManagedBy(mgr).For(&Installation{}, never).Owns(kind).Complete(reconcile.Func(func(_ context.Context, req reconcile.Request) (reconcile.Result, error) {
			mu.Lock()
			defer mu.Unlock()
			seen.Insert(await.Kind(kind) + " " + req.Name)
			return reconcile.Result{}, nil
		}))).To(Succeed())
	}
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- mgr.Start(ctx) }()
	DeferCleanup(func() error { cancel(); return <-stopped })
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return sets.List(seen)
	}
}

// holdInit waits for the shoot's VM, and makes its init wait. The VM has not booted by then.
func holdInit(ctx context.Context, shoot *landscape.Shoot) (vm *cloud.VM) {
	GinkgoHelper()
	Eventually(func() (*cloud.VM, error) {
		var machines machinev1alpha1.MachineList
		err := shoot.Client.List(ctx, &machines, client.InNamespace(shoot.Namespace))
		for _, machine := range machines.Items {
			vm = shoot.Cloud.Machine(machine.Name)
		}
		return vm, err
	}).ShouldNot(BeNil())
	Expect(vm.Host.WriteFile(landscape.HoldInit, nil, 0o600)).To(Succeed())
	return vm
}

// withToken returns the path of a copy of kubeconfig that logs in with token.
func withToken(kubeconfig, token string) string {
	GinkgoHelper()
	file, err := clientcmd.LoadFromFile(kubeconfig)
	Expect(err).NotTo(HaveOccurred())
	for name := range file.AuthInfos {
		file.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: token}
	}
	path := filepath.Join(GinkgoT().TempDir(), "kubeconfig")
	Expect(clientcmd.WriteToFile(*file, path)).To(Succeed())
	return path
}

func adminClient(land *landscape.Landscape) client.Client {
	GinkgoHelper()
	scheme := runtime.NewScheme()
	Expect(errors.Join(bootstrap.AddToScheme(scheme), addToScheme(scheme))).To(Succeed())
	c, err := client.New(land.Config, client.Options{Scheme: scheme})
	Expect(err).NotTo(HaveOccurred())
	return c
}
