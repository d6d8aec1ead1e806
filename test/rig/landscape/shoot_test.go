package landscape_test

import (
	"context"
	"fmt"
	"net"
	"time"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

var _ = Describe("A shoot", Label("real", "namespaces"), func() {
	together.It("has machines that only the bastion reaches, by name and on port 22", func(ctx context.Context) {
		shoot := newShoot(ctx, landscape.ShootOptions{})
		machine, jump := bootMachine(ctx, shoot), openBastion(ctx, shoot)
		vm, name := shoot.Cloud.Machine(machine.Name), "machine-"+machine.Name
		ip := vm.InternalIP.String()
		Expect(machine.Status.Addresses).To(Equal([]corev1.NodeAddress{
			{Type: corev1.NodeHostName, Address: name}, {Type: corev1.NodeInternalDNS, Address: name}, {Type: corev1.NodeInternalIP, Address: ip},
		}))
		Expect(shoot.Cloud.Created()).To(Equal(cloud.Counts{Machines: 1, Bastions: 1}))

		Expect(net.Dial("tcp", ip+":22")).Error().To(MatchError(ContainSubstring("network is unreachable")))
		listener, err := vm.Host.Listen("0.0.0.0:6443")
		Expect(err).NotTo(HaveOccurred())
		defer listener.Close()
		Expect(jump.Dial("tcp", ip+":6443")).Error().To(MatchError(ContainSubstring("connect failed")))

		inner := mustLogin(ctx, shoot, jump.Dial, name, vm.Host.HostKeys[0])
		Expect(output(inner, "uname -n; sudo -n id -u")).To(Equal(name + "\n0\n"))
		Expect(output(inner, `sudo -n sh -ec 'etcd --version; kube-apiserver --version; kubeadm version
			kubectl version --client; kube-controller-manager --version; ! command -v kubelet'`)).To(ContainSubstring("Kubernetes v1."))

		By("resolving the name through its Service alone")
		Expect(shoot.Client.Delete(ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Namespace: shoot.Namespace, Name: name}})).To(Succeed())
		Eventually(shoot.Cloud.Bastion("jump").Host.ReadFile).WithArguments("/etc/hosts").ShouldNot(ContainSubstring(name))
		Expect(jump.Dial("tcp", name+":22")).Error().To(HaveField("Reason", ssh.ConnectionFailed))

		By("adding a self-managed machine")
		host, addresses, err := shoot.AddHost(ctx, sandbox.HostOptions{Name: "metal"})
		Expect(err).NotTo(HaveOccurred())
		Expect(addresses[0].Type).To(Equal(corev1.NodeInternalIP))
		Expect(output(mustLogin(ctx, shoot, jump.Dial, addresses[0].Address, host.HostKeys[0]), "uname -n")).To(Equal("metal\n"))

		Expect(shoot.Close()).To(Succeed())
		Expect(shoot.Cloud.Running()).To(BeZero())
		Expect(state(ctx, shoot.Worker())()).To(Equal("gone"))
	})

	together.It("can report only hostnames", func(ctx context.Context) {
		machine := bootMachine(ctx, newShoot(ctx, landscape.ShootOptions{HostnameOnly: true}))
		Expect(machine.Status.Addresses).To(Equal([]corev1.NodeAddress{{Type: corev1.NodeHostName, Address: "machine-" + machine.Name}}))
	})

	together.It("can give machines an external IP, behind a slow link", func(ctx context.Context) {
		shoot := newShoot(ctx, landscape.ShootOptions{ExternalIP: true, RoundTrip: 50 * time.Millisecond})
		machine := bootMachine(ctx, shoot)
		external := machine.Status.Addresses[0]
		Expect(external.Type).To(Equal(corev1.NodeExternalIP))
		direct := mustLogin(ctx, shoot, net.Dial, external.Address, shoot.Cloud.Machine(machine.Name).Host.HostKeys[0])
		start := time.Now()
		output(direct, "true")
		Expect(time.Since(start)).To(BeNumerically(">=", 100*time.Millisecond), "opening a session and running a command are two round trips")

		openBastion(ctx, shoot)
		Expect(shoot.Link.Connections()).To(Equal(2))
	})

	together.It("can boot slowly: a bastion has its image's key and no login, and a machine no sshd", func(ctx context.Context) {
		shoot := newShoot(ctx, landscape.ShootOptions{ExternalIP: true, BootDelay: time.Hour})
		bastion := newBastion(shoot, shoot.Ingress.String(), "")
		deploy(ctx, bastion)
		Eventually(state(ctx, bastion)).Should(Equal("Create Succeeded"))
		Expect(login(ctx, shoot, net.Dial, bastion.Status.Ingress.IP, shoot.Cloud.Bastion("jump").Host.HostKeys[0])).Error().
			To(MatchError(ContainSubstring("unable to authenticate")))

		vm, err := shoot.Cloud.CreateMachine(ctx, "slow", []byte("systemctl start ssh"))
		Expect(err).NotTo(HaveOccurred())
		Expect(net.Dial("tcp", vm.ExternalIP.String()+":22")).Error().To(MatchError(ContainSubstring("connection refused")))
	})

	together.It("reports user data that fails", func(ctx context.Context) {
		vm, err := newShoot(ctx, landscape.ShootOptions{}).Cloud.CreateMachine(ctx, "broken", []byte("#!/bin/sh\necho no mirror\nexit 7\n"))
		Expect(err).NotTo(HaveOccurred())
		Expect(vm.WaitBooted(ctx)).To(MatchError(ContainSubstring("exit status 7: no mirror")))
	})

	together.It("can fail its first machine, which is replaced", func(ctx context.Context) {
		shoot := newShoot(ctx, landscape.ShootOptions{FailFirstMachine: true})
		worker := shoot.Worker(landscape.Pool{Name: "cp", Machines: 1})
		deploy(ctx, worker)
		Eventually(state(ctx, worker)).Should(Equal("Create Error"))
		failure := worker.Status.LastError.Description
		Expect(failure).To(ContainSubstring("out of order"))

		Eventually(state(ctx, worker)).Should(Equal("Create Succeeded"))
		var replacement machinev1alpha1.Machine
		Expect(machines(ctx, shoot)).To(ContainElement(HaveField("Status.CurrentStatus.Phase", machinev1alpha1.MachineAvailable), &replacement))
		Expect(failure).NotTo(ContainSubstring(replacement.Name))
		Expect(shoot.Cloud.Created().Machines).To(Equal(1))
	})

	together.It("can forbid the driver to create Services, until they are allowed", func(ctx context.Context) {
		shoot := newShoot(ctx, landscape.ShootOptions{ForbidServices: true})
		worker := shoot.Worker(landscape.Pool{Name: "cp", Machines: 1})
		deploy(ctx, worker)
		Eventually(state(ctx, worker)).Should(Equal("Create Error"))
		Expect(worker.Status.LastError.Description).To(ContainSubstring("services is forbidden"))
		Expect(machines(ctx, shoot)[0].Status.LastOperation.Description).To(ContainSubstring("services is forbidden"))

		Expect(shoot.AllowServices(ctx, true)).To(Succeed())
		Eventually(state(ctx, worker)).Should(Equal("Create Succeeded"))
		Expect(worker.Status.LastError).To(BeNil())
	})

	It("stops machine-controller-manager while its Deployment is scaled to zero", func(ctx SpecContext) {
		shoot := newShoot(ctx, landscape.ShootOptions{})
		mcm := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: shoot.Namespace, Name: constants.DeploymentNameMachineControllerManager}}
		scale := func(replicas int) {
			Expect(shoot.Client.Patch(ctx, mcm, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)))).To(Succeed())
			Eventually(func() (appsv1.DeploymentStatus, error) {
				err := shoot.Client.Get(ctx, client.ObjectKeyFromObject(mcm), mcm)
				return mcm.Status, err
			}).Should(And(HaveField("ObservedGeneration", mcm.Generation), HaveField("Replicas", int32(replicas))))
		}
		scale(0)
		deploy(ctx, shoot.Worker(landscape.Pool{Name: "cp", Machines: 1}))
		Consistently(machines, "1s", "100ms").WithArguments(ctx, shoot).Should(BeEmpty())
		scale(1)
		Eventually(machines).WithArguments(ctx, shoot).Should(HaveLen(1))
	})
})
