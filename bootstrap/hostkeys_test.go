package bootstrap_test

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"os"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Host keys", suite.FakeClock, func() {
	var (
		w      *world
		secret *corev1.Secret
	)
	BeforeEach(func() { w, secret = newReadyWorld("m"), &corev1.Secret{ObjectMeta: named("gardenboot-host-keys")} })
	replace := func(uid types.UID) *server {
		Expect(w.Delete(w.ctx, &machinev1alpha1.Machine{ObjectMeta: named("m")})).To(Succeed())
		return w.machine("m", func(m *machinev1alpha1.Machine) { m.UID = uid })
	}

	It("are demanded in the next run, until they are forgotten as the error says", func() {
		old := replace("1")
		w.run().connector()
		changed := w.boot("vm-m:22")
		err := w.run().failure()
		Expect(err).To(MatchError(sshtarget.ErrHostKeyMismatch))
		Expect(err).To(MatchError(And(
			ContainSubstring(ssh.FingerprintSHA256(old.hostKey.PublicKey())), ContainSubstring(ssh.FingerprintSHA256(changed.hostKey.PublicKey())))))
		Expect(changed.logins.Load()).To(BeZero())

		_, patch, _ := strings.Cut(err.Error(), "kubectl -n "+namespace+" patch secret gardenboot-host-keys -p '")
		patch, _, _ = strings.Cut(patch, "'")
		Expect(w.Patch(w.ctx, secret, client.RawPatch(types.StrategicMergePatchType, []byte(patch)))).To(Succeed())
		w.run().connector()
	})

	It("follow the machine, not its name or address", func() {
		replace("1")
		w.run().connector()
		replace("2")
		Expect(w.run().connector().Machines()[0].UID).To(BeEquivalentTo("2"))
	})

	It("keep the key that another run stored first", func() {
		rival := ssh.MarshalAuthorizedKey(newKey().PublicKey())
		w.intercept(interceptor.Funcs{Create: func(ctx context.Context, c client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
			theirs := obj.DeepCopyObject().(*corev1.Secret)
			theirs.Data["m."+namespace] = rival
			return errors.Join(c.Create(ctx, theirs), c.Create(ctx, obj))
		}})
		Expect(w.run().failure()).To(MatchError(sshtarget.ErrHostKeyMismatch))
		Expect(w.get(secret)).To(Succeed())
		Expect(secret.Data).To(Equal(map[string][]byte{"m." + namespace: rival}))
	})

	It("are all stored when many machines answer at once, also under a name too long for a Secret", func() {
		machines := []string{strings.Repeat("x", 250)}
		for i := range 40 {
			machines = append(machines, fmt.Sprint("m", i))
		}
		w = newReadyWorld(machines[1:]...)
		w.config.Static = []bootstrap.Machine{{Name: machines[0], UID: "long", Addresses: hostname("vm-m0")}}
		w.run().connector()
		Expect(w.get(secret)).To(Succeed())
		Expect(secret.Data).To(And(HaveLen(41), HaveKey(HavePrefix("sha256_"))))
	})

	It("fail the run at once when they may not be stored", func() {
		w.intercept(interceptor.Funcs{Create: func(context.Context, client.WithWatch, client.Object, ...client.CreateOption) error {
			return apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no role"))
		}})
		Expect(w.run().failure()).To(MatchError(ContainSubstring("the right to create the kind Secret")))
	})

	It("stay out of the cluster when the caller has a rule", func() {
		w.config.SSH.HostKeys = sshtarget.Pinned(replace("1").hostKey.PublicKey())
		w.run().connector()
		Expect(w.get(secret)).To(beAbsent())
	})

	Describe("in the sample of format 1", func() {
		const uid = "6f1c2b1e-8a55-4c0e-9d53-0b7d1f6a2c44"
		var sampleKey ssh.Signer
		BeforeEach(func() {
			data, err := os.ReadFile("testdata/host-keys-v1.yaml")
			Expect(err).NotTo(HaveOccurred())
			Expect(yaml.UnmarshalStrict(data, secret)).To(Succeed())
			sampleKey, err = ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
			Expect(err).NotTo(HaveOccurred())
			replace(uid)
			w.bootWith("vm-m:22", sampleKey)
			w.config.Static = []bootstrap.Machine{{Name: "metal", Addresses: hostname("vm-m")}}
		})

		It("are what a run writes", func() {
			w.run().connector()
			written := &corev1.Secret{ObjectMeta: named(secret.Name)}
			Expect(w.get(written)).To(Succeed())
			written.TypeMeta, written.ResourceVersion = secret.TypeMeta, ""
			Expect(written).To(Equal(secret))
		})

		It("are read", func() {
			w.create(secret)
			w.run().connector()
			w.boot("vm-m:22")
			Expect(w.run().failure()).To(MatchError(sshtarget.ErrHostKeyMismatch))
		})

		It("are refused under a later format", func() {
			secret.Annotations["gardenboot/format"] = "2"
			w.create(secret)
			Expect(w.run().failure()).To(MatchError(ContainSubstring(`has the format "2"`)))
		})

		It("are not trusted anew when damaged", func() {
			secret.Data["metal"] = []byte("ssh-ed25519 broken")
			w.create(secret)
			Expect(w.run().failure()).To(MatchError(ContainSubstring("stored host key of metal is damaged")))
		})
	})
})
