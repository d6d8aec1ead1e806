package bootstrap_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
	"github.com/gardenboot/gardenboot/test/rig/standin"
)

var _ = Describe("The first connection", suite.FakeClock, func() {
	const unverified = "is not verified"
	var (
		ctx      context.Context
		env      *bootstraptest.Env
		config   bootstrap.Config
		progress *gbytes.Buffer
	)
	BeforeEach(func() {
		ctx, env, progress = context.Background(), bootstraptest.New(GinkgoT(), bootstraptest.Options{Direct: true}), gbytes.NewBuffer()
		config = env.Config
		config.Observer = func(e flow.Event) { fmt.Fprintln(progress, e.Status) }
	})
	secret := func(name string) *corev1.Secret {
		GinkgoHelper()
		s := &corev1.Secret{ObjectMeta: named(name)}
		Expect(env.Client.Get(ctx, client.ObjectKeyFromObject(s), s)).To(Succeed())
		return s
	}
	withPlaceholder := func() *corev1.Secret {
		userData := secret("user-data")
		userData.Data["cloud_config"] = fmt.Appendf(nil, "#!/bin/sh\n# %s<<HOST_KEY_PROOF>>\n", ssh.MarshalAuthorizedKey(config.SSH.Signers[0].PublicKey()))
		return userData
	}
	addProof := func() {
		GinkgoHelper()
		userData := withPlaceholder()
		Expect(bootstrap.AddHostKeyProof(ctx, env.Client, userData)).To(Succeed())
		Expect(env.Client.Update(ctx, userData)).To(Succeed())
	}
	deploy := func() {
		GinkgoHelper()
		worker, err := bootstrap.NewWorker(config)
		Expect(err).NotTo(HaveOccurred())
		Expect(worker.Deploy(ctx)).To(Succeed())
	}
	run := func() error {
		conn, err := bootstrap.Run(ctx, config)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	}
	said := func() string { return string(progress.Contents()) }
	knownKeys := func() (names []string) {
		for name := range secret("gardenboot-host-keys").Data {
			if !strings.HasPrefix(name, "proof_") {
				names = append(names, name)
			}
		}
		return names
	}
	useStranger := func() *standin.Server {
		stranger, _ := standin.NewStranger(ctx, GinkgoT())
		config.SSH.Via = stranger
		return stranger
	}
	replaceMachine := func() {
		GinkgoHelper()
		Expect(env.Client.Delete(ctx, &machinev1alpha1.Machine{ObjectMeta: named(env.Machines()[0].Name)})).To(Succeed())
	}

	It("is verified for a machine and for its replacement, unseen by an installer's unit test", func() {
		addProof()
		Expect(run()).To(Succeed())
		addProof()
		replaceMachine()
		Expect(run()).To(Succeed())
		Expect(knownKeys()).To(HaveLen(2))
		Expect(said()).NotTo(ContainSubstring(unverified))
		Expect(env.Commands()).To(BeEmpty())
	})

	It("refuses a stranger, says why, remembers nothing, and then takes the true machine", func() {
		addProof()
		stranger := useStranger()
		err := run()
		Expect(err).To(MatchError(bootstrap.ErrHostNotVerified))
		Expect(err).To(MatchError(And(
			ContainSubstring(ssh.FingerprintSHA256(stranger.HostKey())), ContainSubstring("no secret from the user data"), ContainSubstring("another server answers"))))
		Expect(knownKeys()).To(BeEmpty())
		Expect(stranger.Received() + err.Error() + said()).NotTo(ContainSubstring(string(secret("gardenboot-host-keys").Data["proof_secret"])))

		config.SSH.Via = env.Config.SSH.Via
		Expect(run()).To(Succeed())
	})

	It("refuses a server that passes the question on to the true machine", func() {
		addProof()
		deploy()
		machines, err := bootstrap.WaitMachines(ctx, config)
		Expect(err).NotTo(HaveOccurred())
		target, err := sshtarget.FromAddresses("m", machines[0].Addresses, sshtarget.Direct)
		Expect(err).NotTo(HaveOccurred())
		config.SSH.Via = standin.New(ctx, GinkgoT(), strings.TrimSuffix(target.Addrs[0], ":22")+":22", config.SSH)
		Expect(run()).To(MatchError(ContainSubstring("its answer does not fit")))
		Expect(knownKeys()).To(BeEmpty())
	})

	It("does not let the secret stand in for a key that is known", func() {
		addProof()
		Expect(run()).To(Succeed())
		env.Machines()[0].ChangeHostKey() // it still has the secret, as has whoever read the metadata
		Expect(run()).To(MatchError(sshtarget.ErrHostKeyMismatch))
	})

	It("does not let it do so when a later run has an empty known_hosts file", func() {
		addProof()
		Expect(run()).To(Succeed())
		env.Machines()[0].ChangeHostKey()
		file := filepath.Join(GinkgoT().TempDir(), "known_hosts")
		config.SSH.HostKeys = sshtarget.KnownHostsFile(file)
		Expect(run()).To(MatchError(sshtarget.ErrHostKeyMismatch))
		Expect(file).NotTo(BeAnExistingFile())
	})

	It("is still demanded after the user data has moved to another Secret", func() {
		addProof()
		deploy()
		moved := &corev1.Secret{ObjectMeta: named("moved"), Data: withPlaceholder().Data}
		Expect(bootstrap.AddHostKeyProof(ctx, env.Client, moved)).To(Succeed())
		Expect(env.Client.Create(ctx, moved)).To(Succeed())
		config.Worker.Spec.Pools[0].UserDataSecretRef.Name, config.Update = moved.Name, true
		useStranger()
		Expect(run()).To(MatchError(bootstrap.ErrHostNotVerified))
		config.SSH.Via = env.Config.SSH.Via
		Expect(run()).To(Succeed())
	})

	It("is still demanded if a restarted API server denies the Secret for a moment", func() {
		addProof()
		useStranger()
		config.SSH.HostKeys = sshtarget.KnownHostsFile(filepath.Join(GinkgoT().TempDir(), "known_hosts"))
		failures := []error{&net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}, apierrors.NewForbidden(schema.GroupResource{}, "", nil)}
		config.Client = interceptor.NewClient(env.Client, interceptor.Funcs{
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) (err error) {
				if key.Name != "gardenboot-host-keys" || len(failures) == 0 {
					return c.Get(ctx, key, obj)
				}
				err, failures = failures[0], failures[1:]
				return err
			},
		})
		Expect(run()).To(MatchError(bootstrap.ErrHostNotVerified))
	})

	It("asks a known machine nothing", func() {
		stranger := useStranger()
		addProof()
		deploy()
		machines, err := bootstrap.WaitMachines(ctx, config)
		Expect(err).NotTo(HaveOccurred())
		store := secret("gardenboot-host-keys")
		store.Data[fmt.Sprint(machines[0].Name, ".", namespace, ".", machines[0].UID)] = ssh.MarshalAuthorizedKey(stranger.HostKey())
		Expect(env.Client.Update(ctx, store)).To(Succeed())
		Expect(run()).To(Succeed())
		Expect(stranger.Received()).To(BeEmpty())
	})

	DescribeTable("is verified before a known_hosts file gets the key", func(before func() string) {
		file, content := filepath.Join(GinkgoT().TempDir(), "known_hosts"), before()
		Expect(os.WriteFile(file, []byte(content), 0o600)).To(Succeed())
		config.SSH.HostKeys = sshtarget.KnownHostsFile(file)
		addProof()
		useStranger()
		Expect(run()).To(MatchError(bootstrap.ErrHostNotVerified))
		Expect(os.ReadFile(file)).To(BeEquivalentTo(content))

		config.SSH.Via = env.Config.SSH.Via
		Expect(run()).To(Succeed())
		Expect(os.ReadFile(file)).To(ContainSubstring(env.Machines()[0].Name))
	},
		Entry("an empty one", func() string { return "" }),
		Entry("one with an authority for all hosts", func() string { return "@cert-authority * " + string(ssh.MarshalAuthorizedKey(newKey().PublicKey())) }),
	)

	It("needs no right to the Secret if the caller keeps the host keys", func() {
		config.SSH.HostKeys = sshtarget.KnownHostsFile(filepath.Join(GinkgoT().TempDir(), "known_hosts"))
		config.Client = interceptor.NewClient(env.Client, interceptor.Funcs{
			Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
				if key.Name == "gardenboot-host-keys" {
					return apierrors.NewForbidden(schema.GroupResource{}, key.Name, nil)
				}
				return c.Get(ctx, key, obj)
			},
		})
		Expect(run()).To(Succeed())
		Expect(said()).To(ContainSubstring(unverified))
	})

	It("shows the fingerprint as not verified, once, if the user data has no proof", func() {
		stranger := useStranger()
		Expect(run()).To(Succeed())
		Expect(run()).To(Succeed())
		Expect(said()).To(MatchRegexp("warning: .*" + unverified + ".*\\Q" + ssh.FingerprintSHA256(stranger.HostKey())))
		Expect(strings.Count(said(), unverified)).To(Equal(1))
	})

	It("lets in machines that are older than the proof, and demands it of a new class", func() {
		deploy()
		addProof()
		Expect(run()).To(Succeed())
		replaceMachine() // from the class's old user data
		Expect(run()).To(Succeed())
		Expect(strings.Count(said(), unverified)).To(Equal(2))

		config.Update, config.Worker.Spec.Pools[0].MachineType = true, "larger"
		useStranger()
		Expect(run()).To(MatchError(bootstrap.ErrHostNotVerified))
		config.SSH.Via = env.Config.SSH.Via
		Expect(run()).To(Succeed())
	})

	It("demands it of a Worker that is made again after an older one", func() {
		deploy()
		addProof()
		worker, err := bootstrap.NewWorker(config)
		Expect(err).NotTo(HaveOccurred())
		Expect(worker.Destroy(ctx)).To(Succeed())
		addProof()
		useStranger()
		Expect(run()).To(MatchError(bootstrap.ErrHostNotVerified))
	})

	It("lets in a machine that is made after the Worker got other user data, as from gardenadm init", func() {
		other := &corev1.Secret{ObjectMeta: named("from-init"), Data: secret("user-data").Data}
		Expect(env.Client.Create(ctx, other)).To(Succeed())
		addProof()
		Expect(run()).To(Succeed())
		config.Worker.Spec.Pools[0].UserDataSecretRef.Name, config.Update = other.Name, true
		deploy()
		replaceMachine()

		config.Worker = theWorker()
		machines, err := bootstrap.WaitMachines(ctx, config)
		Expect(err).NotTo(HaveOccurred())
		conn, err := bootstrap.Connect(ctx, config, machines)
		Expect(err).NotTo(HaveOccurred())
		Expect(conn.Close(ctx)).To(Succeed())
	})

	It("goes by the stored sample, not by the machine, until the demand is dropped as the error says", func() {
		data, err := os.ReadFile("testdata/host-keys-proof-v1.yaml")
		Expect(err).NotTo(HaveOccurred())
		var sample corev1.Secret
		Expect(yaml.UnmarshalStrict(data, &sample)).To(Succeed())
		Expect(env.Client.Create(ctx, &sample)).To(Succeed())
		err = run()
		Expect(err).To(MatchError(bootstrap.ErrHostNotVerified))
		userData := withPlaceholder()
		Expect(bootstrap.AddHostKeyProof(ctx, env.Client, userData)).To(Succeed())
		Expect(userData.Data["cloud_config"]).To(ContainSubstring("echo " + strings.Repeat("0", 64)))

		_, patch, _ := strings.Cut(err.Error(), "kubectl -n "+namespace+" patch secret gardenboot-host-keys -p '")
		patch, _, _ = strings.Cut(patch, "'")
		Expect(env.Client.Patch(ctx, &sample, client.RawPatch(types.MergePatchType, []byte(patch)))).To(Succeed())
		Expect(run()).To(Succeed())
	})

	It("is not demanded of user data that lacks the placeholder", func() {
		Expect(bootstrap.AddHostKeyProof(ctx, env.Client, secret("user-data"))).To(MatchError(bootstrap.ErrInvalidConfig))
		Expect(run()).To(Succeed())
	})
})
