package handover_test

import (
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("DeployCompanions", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })
	deploy := func() {
		GinkgoHelper()
		Expect(w.steps().DeployCompanions(w.ctx)).To(Succeed())
	}

	It("brings corrected credentials, keeps what others added, and writes only what differs", func() {
		deploy()
		secret := stored[corev1.Secret](w, "cloudprovider")
		secret.Labels, secret.Finalizers = map[string]string{"theirs": "kept"}, []string{"example.com/kept"}
		Expect(w.Client.Update(w.ctx, secret)).To(Succeed())
		w.config.Companions[0].(*corev1.Secret).StringData = map[string]string{"token": "new"}
		deploy()
		Expect(stored[corev1.Secret](w, "cloudprovider")).To(And(
			HaveField("Data", map[string][]byte{"token": []byte("new")}), HaveField("Labels", secret.Labels), HaveField("Finalizers", secret.Finalizers)))
		w.forbidWrites()
		deploy()
	})

	It("puts the key into the pool's own user data, and nowhere else", func() {
		const text = "key: <<SSH_PUBLIC_KEY>> on <<MACHINE_NAME>>"
		for _, name := range []string{"mine", "other"} {
			w.config.Companions = append(w.config.Companions, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"k": text}})
		}
		for i := range w.config.Bootstrap.Worker.Spec.Pools {
			ref := &w.config.Bootstrap.Worker.Spec.Pools[i].UserDataSecretRef
			ref.Name, ref.Key = "mine", "k"
		}
		deploy()
		key := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(w.Config.SSH.Signers[0].PublicKey())))
		Expect(stored[corev1.Secret](w, "mine").Data["k"]).To(BeEquivalentTo("key: " + key + " on <<MACHINE_NAME>>"))
		Expect(stored[corev1.Secret](w, "other").Data["k"]).To(BeEquivalentTo(text))
		Expect(w.Client.Get(w.ctx, client.ObjectKey{Namespace: namespace, Name: "gardenboot-user-data"}, &corev1.Secret{})).To(Satisfy(apierrors.IsNotFound))
		Expect(stored[corev1.Secret](w, "gardenboot-ssh-keypair").Data["id_rsa.pub"]).NotTo(ContainSubstring(key), "a given key is never stored")
	})
})
