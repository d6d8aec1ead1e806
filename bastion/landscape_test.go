package bastion_test

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"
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
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// site is a spec's own shoot, with one machine that only a bastion reaches.
type site struct {
	*landscape.Shoot
	machine *sandbox.Host
}

func (s *site) options(changes ...change) bastion.Options {
	o := bastion.Options{Name: name, Namespace: s.Namespace, Type: landscape.Type, Ingress: []netip.Prefix{s.Ingress}}
	for _, change := range changes {
		change(&o)
	}
	return o
}

func (s *site) open(ctx context.Context, changes ...change) *bastion.Bastion {
	b, err := bastion.Open(ctx, s.Client, s.options(changes...))
	Expect(err).NotTo(HaveOccurred())
	suite.Cleanup(ctx, b.Disconnect)
	return b
}

func (s *site) hostname(ctx context.Context, b *bastion.Bastion) (string, error) {
	conn, err := sshtarget.Wait(ctx, sshtarget.Target{Name: "machine", Addrs: []string{s.machine.Addr()}},
		sshtarget.Config{User: "gardener", Signers: []ssh.Signer{s.Signer}, HostKeys: sshtarget.Pinned(s.machine.HostKeys...), Via: b})
	if err != nil {
		return "", err
	}
	defer conn.Close()
	out, err := conn.Command("uname", "-n").Output(ctx)
	return string(out), err
}

func (s *site) resource() *extensionsv1alpha1.Bastion {
	return find(s.Client, &extensionsv1alpha1.Bastion{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name}})
}

func (s *site) secret() *corev1.Secret {
	return find(s.Client, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: secretName}})
}

func (s *site) expectEmpty() {
	Expect(s.resource()).To(BeNil())
	Expect(s.secret()).To(BeNil())
	Expect(s.Cloud.Running().Bastions).To(BeZero())
}

var _ = Describe("On a real API server", Label("real", "namespaces"), Ordered, ContinueOnFailure, func() {
	var (
		l        *landscape.Landscape
		together suite.Together
	)
	BeforeAll(func(ctx SpecContext) {
		var err error
		l, err = landscape.Start(ctx, landscape.Options{})
		Expect(err).NotTo(HaveOccurred())
		DeferCleanup(l.Close)
	}, NodeTimeout(3*time.Minute))

	newSite := func(ctx context.Context, o landscape.ShootOptions) *site {
		shoot, err := l.NewShoot(ctx, o)
		Expect(err).NotTo(HaveOccurred())
		suite.Cleanup(ctx, shoot.Close)
		machine, _, err := shoot.AddHost(ctx, sandbox.HostOptions{Name: "machine"})
		Expect(err).NotTo(HaveOccurred())
		return &site{shoot, machine}
	}

	together.It("opens a bastion that boots slowly, reaches a machine and leaves nothing", func(ctx context.Context) {
		s := newSite(ctx, landscape.ShootOptions{BootDelay: 4 * time.Second})
		var status lines
		b := s.open(flow.WithStatus(ctx, status.add))
		Expect(status.String()).To(ContainSubstring("host key mismatch"))
		Expect(s.hostname(ctx, b)).To(Equal("machine\n"))
		Expect(s.secret().OwnerReferences).To(ConsistOf(HaveField("UID", s.resource().UID)))
		Expect(b.Close(ctx)).To(Succeed())
		s.expectEmpty()
	})

	together.It("gives runs at once, a rerun and a guest one VM, which the last to close deletes", func(ctx context.Context) {
		s := newSite(ctx, landscape.ShootOptions{})
		runs := make([]*bastion.Bastion, 4)
		var all errgroup.Group
		for i := range runs {
			all.Go(func() (err error) {
				runs[i], err = bastion.Open(ctx, s.Client, s.options())
				return err
			})
		}
		Expect(all.Wait()).To(Succeed())
		rerun := s.open(ctx)
		for _, b := range append(runs, s.open(ctx, guest)) {
			Expect(s.hostname(ctx, b)).To(Equal("machine\n"))
			Expect(b.Close(ctx)).To(Succeed())
		}
		Expect(s.hostname(ctx, rerun)).To(Equal("machine\n"))
		Expect(s.Cloud.Created().Bastions).To(Equal(1))
		Expect(rerun.Close(ctx)).To(Succeed())
		s.expectEmpty()
	})

	together.It("says that a Bastion deleted in use is gone", func(ctx context.Context) {
		s := newSite(ctx, landscape.ShootOptions{})
		b := s.open(ctx)
		Expect(bastion.List(ctx, s.Client, s.Namespace)).To(ConsistOf(And(HaveField("Created", Not(BeZero())), HaveField("Holder", Not(BeEmpty())))))
		Expect(bastion.Remove(ctx, s.Client, s.Namespace, name)).To(Succeed())
		s.expectEmpty()
		Expect(s.hostname(ctx, b)).Error().To(MatchError(bastion.ErrGone))
		Expect(b.Close(ctx)).To(Succeed())
	})

	together.It("goes through after the credentials were fixed, and bounds a stuck deletion", func(ctx context.Context) {
		s := newSite(ctx, landscape.ShootOptions{})
		s.Cloud.SetFailure(&cloud.Error{Code: "ERR_INFRA_UNAUTHENTICATED", Message: "bad credentials"})
		impatient, cancel := context.WithCancel(ctx) // Open would give up after 30 s
		defer cancel()
		impatient = flow.WithStatus(impatient, func(line string) {
			if strings.Contains(line, "ERR_INFRA_UNAUTHENTICATED") {
				cancel()
			}
		})
		Expect(bastion.Open(impatient, s.Client, s.options(func(o *bastion.Options) { o.KeepOnFailure = true }))).Error().To(MatchError(ContainSubstring("bad credentials")))
		kept := s.resource().UID

		s.Cloud.SetFailure(nil)
		b := s.open(ctx, func(o *bastion.Options) { o.CleanupTimeout = time.Second })
		Expect(s.resource().UID).To(Equal(kept))

		s.Cloud.SetFailure(&cloud.Error{Code: "ERR_INFRA_DEPENDENCIES", Message: "still attached"})
		Expect(b.Close(ctx)).To(And(MatchError(context.DeadlineExceeded), MatchError(ContainSubstring("kubectl delete"))))
		Expect(s.secret()).NotTo(BeNil())
	})

	together.It("requests the deletion when Open is cancelled", func(ctx context.Context) {
		s := newSite(ctx, landscape.ShootOptions{BootDelay: time.Hour})
		caller, cancel := context.WithCancel(ctx)
		defer cancel()
		done := background(caller, func(ctx context.Context) error {
			_, err := bastion.Open(ctx, s.Client, s.options())
			return err
		})
		Eventually(s.Cloud.Running).Should(Equal(cloud.Counts{Bastions: 1}))
		cancel()
		Eventually(done).Should(Receive(MatchError(context.Canceled)))
		Eventually(s.resource).Should(BeNil())
		Expect(s.Cloud.Running().Bastions).To(BeZero())
	})

	together.It("widens in place and replaces to narrow, with only the documented rights", func(ctx context.Context) {
		s := newSite(ctx, landscape.ShootOptions{})
		meta, verbs := metav1.ObjectMeta{Namespace: s.Namespace, Name: "bastion-user"}, []string{"get", "create", "patch", "delete"}
		Expect(errors.Join(
			s.Client.Create(ctx, &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
				{APIGroups: []string{"extensions.gardener.cloud"}, Resources: []string{"bastions"}, Verbs: verbs},
				{APIGroups: []string{""}, Resources: []string{"secrets"}, Verbs: verbs},
			}}),
			s.Client.Create(ctx, &rbacv1.RoleBinding{
				ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: meta.Name}},
			}),
		)).To(Succeed())
		kubeconfig, err := l.AddUser(meta.Name)
		Expect(err).NotTo(HaveOccurred())
		config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
		Expect(err).NotTo(HaveOccurred())
		s.Client, err = client.NewWithWatch(config, client.Options{Scheme: l.Client.Scheme()})
		Expect(err).NotTo(HaveOccurred())
		defer func() { s.Client = l.Client }()
		Eventually(func() error { return bastion.Remove(ctx, s.Client, s.Namespace, name) }).Should(Succeed(), "the role takes a moment")

		s.open(ctx)
		s.open(ctx, func(o *bastion.Options) { o.Ingress = append(o.Ingress, netip.MustParsePrefix("203.0.113.0/24")) })
		Expect(s.Cloud.Created().Bastions).To(Equal(1))
		b := s.open(ctx)
		Expect(s.Cloud.Created().Bastions).To(Equal(2))
		Expect(s.hostname(ctx, b)).To(Equal("machine\n"))
		Expect(b.Close(ctx)).To(Succeed())
		s.expectEmpty()
	})

	together.It("lets stock ssh -J through with strict host key checking", func(ctx context.Context) {
		s := newSite(ctx, landscape.ShootOptions{})
		s.open(ctx)
		access, err := bastion.ReadAccess(ctx, s.Client, s.Namespace, name)
		Expect(err).NotTo(HaveOccurred())
		dir, err := os.MkdirTemp("", "bastion")
		Expect(err).NotTo(HaveOccurred())
		defer os.RemoveAll(dir)
		for file, data := range map[string][]byte{
			"jump": access.ClientKey, "machine": s.PrivateKey,
			"known": fmt.Appendf(nil, "jump %smachine %s", ssh.MarshalAuthorizedKey(access.HostKey), ssh.MarshalAuthorizedKey(s.machine.HostKeys[0])),
			"config": fmt.Appendf(nil, "StrictHostKeyChecking yes\nBatchMode yes\nIdentityAgent none\nUserKnownHostsFile %[1]s/known\n"+
				"Host jump\nHostName %s\nPort %d\nUser %s\nHostKeyAlias jump\nIdentityFile %[1]s/jump\n"+
				"Host machine\nHostName %[5]s\nUser gardener\nHostKeyAlias machine\nIdentityFile %[1]s/machine\n",
				dir, access.Host, access.Port, access.User, s.machine.Addresses[0].IPv4),
		} {
			Expect(os.WriteFile(filepath.Join(dir, file), data, 0o600)).To(Succeed())
		}
		program, err := tools.Find(tools.SSH, "ssh")
		Expect(err).NotTo(HaveOccurred())
		cmd := exec.CommandContext(ctx, program, "-F", filepath.Join(dir, "config"), "-J", "jump", "machine", "uname", "-n")
		cmd.Stderr = GinkgoWriter
		Expect(cmd.Output()).To(BeEquivalentTo("machine\n"))
	})
})
