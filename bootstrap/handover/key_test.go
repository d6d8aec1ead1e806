package handover_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("The SSH key pair", suite.FakeClock, func() {
	var (
		w    *world
		pair *corev1.Secret
	)
	BeforeEach(func() {
		w, pair = newEmptyWorld(), sample[corev1.Secret]("keypair-v1.yaml")
		w.config.Bootstrap.SSH.Signers = nil
	})
	managed := func(name string, data map[string][]byte) *corev1.Secret {
		secret := &corev1.Secret{ObjectMeta: named(name), Data: data}
		secret.Labels = map[string]string{"name": "ssh-keypair", "managed-by": "secrets-manager"}
		return secret
	}

	It("is generated once, in format 1, and travels in the ShootState", func() {
		w.finish()
		made := stored[corev1.Secret](w, pair.Name)
		Expect(made).To(And(HaveField("Labels", pair.Labels), HaveField("Annotations", pair.Annotations), HaveField("Immutable", pair.Immutable)))
		Expect(made.Data).To(And(HaveKeyWithValue("id_rsa", ContainSubstring("BEGIN RSA PRIVATE KEY")), HaveKeyWithValue("id_rsa.pub", HavePrefix("ssh-rsa "))))
		w.finish()
		Expect(handover.SSHKey(w.ctx, w.Client, namespace)).To(Equal(made.Data["id_rsa"]))
		Expect(w.steps().ShootState(w.ctx)).To(HaveField("Spec.Gardener", ContainElement(HaveField("Name", pair.Name))))
		Expect(string(w.said.Contents())).NotTo(ContainSubstring("PRIVATE"))
	})

	DescribeTable("is taken from",
		func(provide func()) {
			provide()
			w.finish()
			Expect(handover.SSHKey(w.ctx, w.Client, namespace)).To(Equal(pair.Data["id_rsa"]))
			Expect(stored[corev1.Secret](w, "gardenboot-user-data").Data["userData"]).To(ContainSubstring("set -- '" + string(pair.Data["id_rsa.pub"]) + "'\n"))
		},
		Entry("format 1, before any other", func() { w.create(pair, managed("ssh-keypair-1", nil)) }),
		Entry("Gardener's secrets manager, the newest", func() { w.create(managed("ssh-keypair-1", nil), managed("ssh-keypair-2", pair.Data)) }),
		Entry("a companion named ssh-keypair", func() {
			w.config.Companions = append(w.config.Companions, &corev1.Secret{ObjectMeta: named("ssh-keypair"), Data: pair.Data})
		}),
	)

	DescribeTable("is not replaced, and not quoted, if it is",
		func(spoil func(), want string) {
			spoil()
			w.create(pair)
			_, err := w.run()
			Expect(err).To(MatchError(And(ContainSubstring(pair.Name), ContainSubstring(want), Not(ContainSubstring("hunter2")))))
		},
		Entry("damaged", func() { pair.Data["id_rsa"] = []byte("hunter2") }, "id_rsa of"),
		Entry("empty", func() { pair.Data = nil }, "has no private key"),
		Entry("of a newer format", func() { pair.Annotations["gardenboot/format"] = "2" }, `has the format "2"`),
	)

	It("is not generated for machines that were made with a key of the caller's", func() {
		w.config.Bootstrap.SSH.Signers = w.Config.SSH.Signers
		w.useOwnInit()
		w.finish()
		Expect(handover.SSHKey(w.ctx, w.Client, namespace)).Error().To(MatchError(handover.ErrNotFound), "a given key is never stored")
		w.config.Bootstrap.SSH.Signers = nil
		w.forbidWrites()
		Expect(w.run()).Error().To(MatchError(ContainSubstring("pass the key that they were made with")))
	})
})
