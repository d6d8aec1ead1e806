package landscape_test

import (
	"context"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) {
	landscape.EnterTest()
	suite.Main(m)
}

func TestLandscape(t *testing.T) {
	SetDefaultEventuallyTimeout(90 * time.Second)
	SetDefaultEventuallyPollingInterval(50 * time.Millisecond)
	suite.Run(t, "landscape")
}

var (
	shared *landscape.Landscape
	// together has the specs that wait for VMs. Those that check that nothing
	// happens for a moment run alone, since a busy machine would let them pass.
	together suite.Together
)

var _ = BeforeSuite(func(ctx SpecContext) {
	if !Label("real", "namespaces").MatchesLabelFilter(GinkgoLabelFilter()) {
		return
	}
	var err error
	shared, err = landscape.Start(ctx, landscape.Options{})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(shared.Close)
})

func newShoot(ctx context.Context, o landscape.ShootOptions) *landscape.Shoot {
	GinkgoHelper()
	shoot, err := shared.NewShoot(ctx, o)
	Expect(err).NotTo(HaveOccurred())
	suite.Cleanup(ctx, func() error {
		GinkgoWriter.Print(shoot.MCMLog())
		return shoot.Close()
	})
	return shoot
}

func annotate(ctx context.Context, obj client.Object, key, value string) {
	GinkgoHelper()
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, key, value))
	Expect(shared.Client.Patch(ctx, obj, patch)).To(Succeed())
}

func deploy(ctx context.Context, obj client.Object) {
	GinkgoHelper()
	obj.SetAnnotations(map[string]string{constants.GardenerOperation: constants.GardenerOperationReconcile})
	Expect(shared.Client.Create(ctx, obj)).To(Succeed())
}

// state polls an object, and sums it up as in "Create Succeeded".
func state(ctx context.Context, obj extensionsv1alpha1.Object) func() (string, error) {
	return func() (string, error) {
		if err := shared.Client.Get(ctx, client.ObjectKeyFromObject(obj), obj); err != nil {
			return "gone", client.IgnoreNotFound(err)
		}
		last := obj.GetExtensionStatus().GetLastOperation()
		switch {
		case last == nil:
			return "no status", nil
		case obj.GetAnnotations()[constants.GardenerOperation] != "":
			return "requested", nil
		default:
			return fmt.Sprint(last.Type, " ", last.State), nil
		}
	}
}

func machines(ctx context.Context, shoot *landscape.Shoot) []machinev1alpha1.Machine {
	GinkgoHelper()
	var list machinev1alpha1.MachineList
	Expect(shoot.Client.List(ctx, &list, client.InNamespace(shoot.Namespace))).To(Succeed())
	return list.Items
}

// bootMachine does not wait for the Worker, which may take 5 s longer than the addresses.
func bootMachine(ctx context.Context, shoot *landscape.Shoot) machinev1alpha1.Machine {
	GinkgoHelper()
	deploy(ctx, shoot.Worker(landscape.Pool{Name: "cp", Machines: 1}))
	Eventually(machines).WithArguments(ctx, shoot).Should(ConsistOf(HaveField("Status.Addresses", Not(BeEmpty()))))
	machine := machines(ctx, shoot)[0]
	Expect(shoot.Cloud.Machine(machine.Name).WaitBooted(ctx)).To(Succeed())
	return machine
}

func newBastion(shoot *landscape.Shoot, cidr, moreUserData string) *extensionsv1alpha1.Bastion {
	return &extensionsv1alpha1.Bastion{
		ObjectMeta: metav1.ObjectMeta{Namespace: shoot.Namespace, Name: "jump"},
		Spec: extensionsv1alpha1.BastionSpec{
			DefaultSpec: extensionsv1alpha1.DefaultSpec{Type: landscape.Type},
			Ingress:     []extensionsv1alpha1.BastionIngressPolicy{{IPBlock: networkingv1.IPBlock{CIDR: cidr}}},
			UserData: fmt.Appendf(nil, `#!/bin/bash -eu
id gardener || useradd gardener -mU
mkdir -p /home/gardener/.ssh
echo '%s' >/home/gardener/.ssh/authorized_keys
chown -R gardener:gardener /home/gardener/.ssh
%s
systemctl restart ssh
`, ssh.MarshalAuthorizedKey(shoot.Signer.PublicKey()), moreUserData),
		},
	}
}

func openBastion(ctx context.Context, shoot *landscape.Shoot) *ssh.Client {
	GinkgoHelper()
	bastion := newBastion(shoot, shoot.Ingress.String(), "")
	deploy(ctx, bastion)
	Eventually(state(ctx, bastion)).Should(Equal("Create Succeeded"))
	vm := shoot.Cloud.Bastion(bastion.Name)
	Expect(vm.WaitBooted(ctx)).To(Succeed())
	return mustLogin(ctx, shoot, net.Dial, bastion.Status.Ingress.IP, vm.Host.HostKeys[0])
}

type dialFunc func(network, addr string) (net.Conn, error)

func login(ctx context.Context, shoot *landscape.Shoot, dial dialFunc, host string, key ssh.PublicKey) (*ssh.Client, error) {
	conn, err := dial("tcp", host+":22")
	if err != nil {
		return nil, err
	}
	c, channels, requests, err := ssh.NewClientConn(conn, host, &ssh.ClientConfig{
		User: "gardener", Auth: []ssh.AuthMethod{ssh.PublicKeys(shoot.Signer)}, HostKeyCallback: ssh.FixedHostKey(key),
	})
	if err != nil {
		return nil, err
	}
	sshClient := ssh.NewClient(c, channels, requests)
	suite.Cleanup(ctx, func() error {
		_ = sshClient.Close() // its VM may be gone
		return nil
	})
	return sshClient, nil
}

func mustLogin(ctx context.Context, shoot *landscape.Shoot, dial dialFunc, host string, key ssh.PublicKey) *ssh.Client {
	GinkgoHelper()
	sshClient, err := login(ctx, shoot, dial, host, key)
	Expect(err).NotTo(HaveOccurred())
	return sshClient
}

func output(sshClient *ssh.Client, command string) string {
	GinkgoHelper()
	session, err := sshClient.NewSession()
	Expect(err).NotTo(HaveOccurred())
	defer session.Close()
	out, err := session.CombinedOutput(command)
	Expect(err).NotTo(HaveOccurred(), string(out))
	return string(out)
}
