//go:build vm

package vm_test

import (
	"context"
	"net"
	"net/netip"
	"strconv"
	"testing"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/vm"
)

func TestVM(t *testing.T) {
	SetDefaultEventuallyTimeout(5 * time.Minute)
	SetDefaultEventuallyPollingInterval(time.Second)
	RegisterFailHandler(Fail)
	RunSpecs(t, "virtual machines, on "+vm.Accelerator())
}

// patience allows for emulation on a busy host.
const patience = NodeTimeout(30 * time.Minute)

// The guests, and the ways into them, last for all specs that share them. A fake
// cluster holds the resources from which they get their user data.
var (
	jumpHost, machine *vm.Guest
	jump              *bastion.Bastion
	login             sshtarget.Config // to machine, but for the route and the host keys
)

func bootGuests(ctx context.Context) {
	var err error
	jumpHost, machine, err = vm.NewPair(GinkgoT().TempDir(), "bastion", "machine")
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(jumpHost.PowerOff)
	DeferCleanup(machine.PowerOff)
	env := bootstraptest.New(GinkgoT(), bootstraptest.Options{})
	namespace := env.Config.Worker.Namespace

	env.Config.Worker.Spec.Pools[0].UserDataSecretRef = corev1.SecretKeySelector{}
	steps, err := handover.NewSteps(handover.Config{Bootstrap: env.Config, SkipMigration: true})
	Expect(err).NotTo(HaveOccurred())
	Expect(steps.DeployCompanions(ctx)).To(Succeed())
	var secret corev1.Secret
	Expect(env.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "gardenboot-user-data"}, &secret)).To(Succeed())
	Expect(machine.Create(ctx, secret.Data["userData"])).To(Succeed())
	login = sshtarget.Config{User: "gardener", Signers: env.Config.SSH.Signers, DialTimeout: time.Minute}

	jump, err = bastion.New(env.Client, bastion.Options{
		Name: "vm", Namespace: namespace, Type: "local", Via: portOf{jumpHost},
		Ingress: []netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")},
	})
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(jump.Disconnect)
	Expect(jump.Deploy(ctx)).To(Succeed())
	var resource extensionsv1alpha1.Bastion
	Expect(env.Client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "vm"}, &resource)).To(Succeed())
	Expect(jumpHost.Create(ctx, resource.Spec.UserData)).To(Succeed())
}

func showConsoles() {
	if CurrentSpecReport().Failed() {
		GinkgoWriter.Printf("The bastion's console:\n%s\nThe machine's console:\n%s\n", jumpHost.Console(), machine.Console())
	}
}

// portOf is a route that leads to a guest's sshd, whatever the address.
type portOf struct{ *vm.Guest }

func (p portOf) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(p.Port)))
}

// waitForMachine logs in to the machine, which may be booting, until the spec ends.
func waitForMachine(ctx context.Context, via sshtarget.Dialer, hostKeys sshtarget.HostKeys) (*sshtarget.Conn, error) {
	config := login
	config.Via, config.HostKeys = via, hostKeys
	conn, err := sshtarget.Wait(ctx, sshtarget.Target{Name: "machine", Addrs: []string{machine.PrivateIP}}, config)
	if err == nil {
		DeferCleanup(conn.Close)
	}
	return conn, err
}

func powerCycle(guests ...*vm.Guest) {
	GinkgoHelper()
	for _, guest := range guests {
		guest.PowerOff()
		Expect(guest.PowerOn()).To(Succeed())
	}
}

// run returns the output of a script that must succeed.
func run(ctx context.Context, conn *sshtarget.Conn, script string) string {
	GinkgoHelper()
	out, err := conn.Shell(script).Output(ctx)
	Expect(err).NotTo(HaveOccurred())
	return string(out)
}

func detach(ctx context.Context, conn *sshtarget.Conn, name, script string) *sshtarget.Job {
	GinkgoHelper()
	job, err := conn.Shell(script).Detach(ctx, name)
	Expect(err).NotTo(HaveOccurred())
	return job
}
