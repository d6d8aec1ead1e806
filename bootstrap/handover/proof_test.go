package handover_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
	"github.com/gardenboot/gardenboot/test/rig/standin"
)

var _ = DescribeTable("A stranger in the machine's place gets nothing", suite.FakeClock, func(ownUserData string) {
	w := newWorld()
	if ownUserData != "" {
		text := ownUserData + string(ssh.MarshalAuthorizedKey(w.Config.SSH.Signers[0].PublicKey()))
		w.config.Companions = append(w.config.Companions, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "mine"}, StringData: map[string]string{"k": text}})
		for i := range w.config.Bootstrap.Worker.Spec.Pools {
			ref := &w.config.Bootstrap.Worker.Spec.Pools[i].UserDataSecretRef
			ref.Name, ref.Key = "mine", "k"
		}
	}
	trueWay := w.config.Bootstrap
	w.config.Resolver = trueWay.SSH.Via.(handover.Resolver) // the fake network's names
	stranger, itsEnv := standin.NewStranger(w.ctx, GinkgoT())
	files := itsEnv.Machines()[0].Files()
	w.config.Bootstrap.Bastion, w.config.Bootstrap.SSH.Via = nil, stranger
	Expect(w.run()).Error().To(MatchError(bootstrap.ErrHostNotVerified))
	Expect(itsEnv.Machines()[0].Files()).To(Equal(files))
	Expect(itsEnv.Commands()).To(BeEmpty())

	w.config.Bootstrap = trueWay
	w.finish()
	Expect(string(w.said.Contents())).NotTo(ContainSubstring("is not verified"))
},
	Entry("with generated user data", ""),
	Entry("with the placeholder in one's own", "#cloud-config\nruncmd:\n- <<HOST_KEY_PROOF>>\nssh_authorized_keys:\n- "),
)
