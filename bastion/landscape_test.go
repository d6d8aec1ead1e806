package bastion_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

var _ = Describe("On a real API server", Label("real", "namespaces"), Ordered, ContinueOnFailure, func() {
	const patience = SpecTimeout(3 * time.Minute)
	var (
		l       *landscape.Landscape
		shoot   *landscape.Shoot
		machine *sandbox.Host
	)
	BeforeAll(func(ctx SpecContext) {
		var err error
		l, err = landscape.Start(ctx, landscape.Options{})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(l.Close)
	}, NodeTimeout(3*time.Minute))

	newShoot := func(ctx context.Context, o landscape.ShootOptions) {
		GinkgoHelper()
		var err error
		shoot, err = l.NewShoot(ctx, o)
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(shoot.Close)
		machine, _, err = shoot.AddHost(ctx, sandbox.HostOptions{Name: "machine"})
		Expect(err).NotTo(HaveOccurred())
	}
	options := func(changes ...change) bastion.Options {
		o := bastion.Options{Name: name, Namespace: shoot.Namespace, Type: landscape.Type, Ingress: []netip.Prefix{shoot.Ingress}}
		for _, change := range changes {
			change(&o)
		}
		return o
	}
	open := func(ctx context.Context, changes ...change) *bastion.Bastion {
		GinkgoHelper()
		b, err := bastion.Open(ctx, shoot.Client, options(changes...))
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(b.Disconnect)
		return b
	}
	hostname := func(ctx context.Context, b *bastion.Bastion) (string, error) {
		conn, err := sshtarget.Wait(ctx, sshtarget.Target{Name: "machine", Addrs: []string{machine.Addr()}},
			sshtarget.Config{User: "gardener", Signers: []ssh.Signer{shoot.Signer}, HostKeys: sshtarget.Pinned(machine.HostKeys...), Via: b})
		if err != nil {
			return "", err
		}
		defer conn.Close()
		out, err := conn.Command("uname", "-n").Output(ctx)
		return string(out), err
	}
	resource := func() *extensionsv1alpha1.Bastion {
		return find(shoot.Client, &extensionsv1alpha1.Bastion{ObjectMeta: metav1.ObjectMeta{Namespace: shoot.Namespace, Name: name}})
	}
	secret := func() *corev1.Secret {
		return find(shoot.Client, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: shoot.Namespace, Name: secretName}})
	}
	expectEmpty := func() {
		GinkgoHelper()
		Expect(resource()).To(BeNil())
		Expect(secret()).To(BeNil())
		Expect(shoot.Cloud.Running().Bastions).To(BeZero())
	}

	It("opens a bastion that boots slowly, reaches a machine and leaves nothing", func(ctx SpecContext) {
		newShoot(ctx, landscape.ShootOptions{BootDelay: 4 * time.Second})
		var status lines
		b := open(flow.WithStatus(ctx, status.add))
		Expect(status.String()).To(ContainSubstring("host key mismatch"))
		Expect(hostname(ctx, b)).To(Equal("machine\n"))
		Expect(secret().OwnerReferences).To(ConsistOf(HaveField("UID", resource().UID)))
		Expect(b.Close(ctx)).To(Succeed())
		expectEmpty()
	}, patience)

	It("gives runs at once, a rerun and a guest one VM, which only the holder deletes", func(ctx SpecContext) {
		newShoot(ctx, landscape.ShootOptions{})
		runs := make([]*bastion.Bastion, 4)
		var all sync.WaitGroup
		for i := range runs {
			all.Go(func() { defer GinkgoRecover(); runs[i] = open(ctx) })
		}
		all.Wait()
		rerun := open(ctx)
		for _, b := range append(runs, open(ctx, guest)) {
			Expect(hostname(ctx, b)).To(Equal("machine\n"))
			Expect(b.Close(ctx)).To(Succeed())
		}
		Expect(hostname(ctx, rerun)).To(Equal("machine\n"))
		Expect(shoot.Cloud.Created().Bastions).To(Equal(1))
		Expect(rerun.Close(ctx)).To(Succeed())
		expectEmpty()
	}, patience)

	It("says that a Bastion deleted in use is gone", func(ctx SpecContext) {
		newShoot(ctx, landscape.ShootOptions{})
		b := open(ctx)
		Expect(bastion.List(ctx, shoot.Client, shoot.Namespace)).To(ConsistOf(And(HaveField("Created", Not(BeZero())), HaveField("Holder", Not(BeEmpty())))))
		Expect(bastion.Remove(ctx, shoot.Client, shoot.Namespace, name)).To(Succeed())
		expectEmpty()
		Expect(hostname(ctx, b)).Error().To(MatchError(bastion.ErrGone))
		Expect(b.Close(ctx)).To(Succeed())
	}, patience)

	It("goes through after the credentials were fixed, and bounds a stuck deletion", func(ctx SpecContext) {
		newShoot(ctx, landscape.ShootOptions{})
		shoot.Cloud.SetFailure(&cloud.Error{Code: "ERR_INFRA_UNAUTHENTICATED", Message: "bad credentials"})
		Expect(bastion.Open(ctx, shoot.Client, options(func(o *bastion.Options) { o.KeepOnFailure, o.Timeout = true, 2*time.Second }))).Error().To(MatchError(ContainSubstring("bad credentials")))
		kept := resource().UID

		shoot.Cloud.SetFailure(nil)
		b := open(ctx, func(o *bastion.Options) { o.CleanupTimeout = time.Second })
		Expect(resource().UID).To(Equal(kept))

		shoot.Cloud.SetFailure(&cloud.Error{Code: "ERR_INFRA_DEPENDENCIES", Message: "still attached"})
		Expect(b.Close(ctx)).To(And(MatchError(context.DeadlineExceeded), MatchError(ContainSubstring("kubectl delete"))))
		Expect(secret()).NotTo(BeNil())
	}, patience)

	It("requests the deletion when Open is cancelled", func(ctx SpecContext) {
		newShoot(ctx, landscape.ShootOptions{BootDelay: time.Hour})
		caller, cancel := context.WithCancel(ctx)
		defer cancel()
		done := background(caller, func(ctx context.Context) error {
			_, err := bastion.Open(ctx, shoot.Client, options())
			return err
		})
		Eventually(shoot.Cloud.Running).Should(Equal(cloud.Counts{Bastions: 1}))
		cancel()
		Eventually(done).Should(Receive(MatchError(context.Canceled)))
		Eventually(resource).Should(BeNil())
		Expect(shoot.Cloud.Running().Bastions).To(BeZero())
	}, patience)

	It("widens in place and replaces to narrow, with only the documented rights", func(ctx SpecContext) {
		newShoot(ctx, landscape.ShootOptions{})
		meta, verbs := metav1.ObjectMeta{Namespace: shoot.Namespace, Name: "bastion-user"}, []string{"get", "create", "patch", "delete"}
		Expect(errors.Join(
			shoot.Client.Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
				{APIGroups: []string{"extensions.gardener.cloud"}, Resources: []string{"bastions"}, Verbs: verbs},
				{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: verbs},
			}}),
			shoot.Client.Create(ctx, &rbacv1.RoleBinding{
				ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: meta.Name}},
			}),
		)).To(Succeed())
		kubeconfig, err := l.AddUser(meta.Name)
		Expect(err).NotTo(HaveOccurred())
		config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
		Expect(err).NotTo(HaveOccurred())
		shoot.Client, err = client.NewWithWatch(config, client.Options{Scheme: l.Client.Scheme()})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(func() { shoot.Client = l.Client })
		Eventually(func() error { return bastion.Remove(ctx, shoot.Client, shoot.Namespace, name) }).Should(Succeed(), "the role takes a moment")

		open(ctx)
		open(ctx, func(o *bastion.Options) { o.Ingress = append(o.Ingress, netip.MustParsePrefix("203.0.113.0/24")) })
		Expect(shoot.Cloud.Created().Bastions).To(Equal(1))
		b := open(ctx)
		Expect(shoot.Cloud.Created().Bastions).To(Equal(2))
		Expect(hostname(ctx, b)).To(Equal("machine\n"))
		Expect(b.Close(ctx)).To(Succeed())
		expectEmpty()
	}, patience)

	It("lets stock ssh -J through with strict host key checking", func(ctx SpecContext) {
		newShoot(ctx, landscape.ShootOptions{})
		open(ctx)
		access, err := bastion.ReadAccess(ctx, shoot.Client, shoot.Namespace, name)
		Expect(err).NotTo(HaveOccurred())
		dir := GinkgoT().TempDir()
		for file, data := range map[string][]byte{
			"jump": access.ClientKey, "machine": shoot.PrivateKey,
			"known": fmt.Appendf(nil, "jump %smachine %s", ssh.MarshalAuthorizedKey(access.HostKey), ssh.MarshalAuthorizedKey(machine.HostKeys[0])),
			"config": fmt.Appendf(nil, "StrictHostKeyChecking yes\nBatchMode yes\nIdentityAgent none\nUserKnownHostsFile %[1]s/known\n"+
				"Host jump\nHostName %s\nPort %d\nUser %s\nHostKeyAlias jump\nIdentityFile %[1]s/jump\n"+
				"Host machine\nHostName %[5]s\nUser gardener\nHostKeyAlias machine\nIdentityFile %[1]s/machine\n",
				dir, access.Host, access.Port, access.User, machine.Addresses[0].IPv4),
		} {
			Expect(os.WriteFile(filepath.Join(dir, file), data, 0o600)).To(Succeed())
		}
		program, err := tools.Find(tools.SSH, "ssh")
		Expect(err).NotTo(HaveOccurred())
		cmd := exec.CommandContext(ctx, program, "-F", filepath.Join(dir, "config"), "-J", "jump", "machine", "uname", "-n")
		cmd.Stderr = GinkgoWriter
		Expect(cmd.Output()).To(BeEquivalentTo("machine\n"))
	}, patience)
})
