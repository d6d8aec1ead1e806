package handover_test

import (
	"context"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

var _ = Describe("Find", suite.FakeClock, func() {
	It("gives a later program all that it needs to log in where init ran", func() {
		w := newWorld()
		w.config.Bootstrap.SSH.Signers = nil
		founder := w.finish().Machine

		deployed, err := handover.Find(w.ctx, w.Client, namespace)
		Expect(err).NotTo(HaveOccurred())
		config := w.config.Bootstrap
		config.Client, config.Worker = nil, nil
		Expect(deployed.Complete(&config)).To(Succeed())
		conn, err := bootstrap.AttachOne(w.ctx, config, deployed.FirstMachine)
		Expect(err).NotTo(HaveOccurred())
		Expect(conn.Machines()).To(ConsistOf(HaveField("Name", founder.Name)))
		Expect(conn.AdminRESTConfig(w.ctx, founder.Name)).To(HaveField("Host", "https://api.root.example"))
		Expect(conn.Close(w.ctx)).To(Succeed())

		other := bootstrap.Machine{Name: "other"}
		Expect(deployed.FirstMachine(w.ctx, []bootstrap.Machine{other, founder})).To(Equal(founder))
		Expect(deployed.FirstMachine(w.ctx, []bootstrap.Machine{other})).Error().To(MatchError(bootstrap.ErrUnknownMachine))
	})

	Describe("before a handover", func() {
		var env *bootstraptest.Env
		BeforeEach(func() { env = bootstraptest.New(GinkgoT(), bootstraptest.Options{}) })
		find := func(ctx context.Context) handover.Deployed {
			GinkgoHelper()
			Expect(env.Client.Create(ctx, env.Config.Worker.DeepCopy())).To(Succeed())
			deployed, err := handover.Find(ctx, env.Client, env.Config.Worker.Namespace)
			Expect(err).NotTo(HaveOccurred())
			return deployed
		}

		It("says that there is no Worker", func(ctx context.Context) {
			Expect(handover.Find(ctx, env.Client, env.Config.Worker.Namespace)).Error().To(MatchError(handover.ErrNotFound))
		})

		It("takes the first machine", func(ctx context.Context) {
			Expect(find(ctx).FirstMachine(ctx, []bootstrap.Machine{{Name: "b"}, {Name: "a"}})).To(HaveField("Name", "b"))
		})

		It("misses the stored key only if the caller has none", func(ctx context.Context) {
			deployed, config := find(ctx), env.Config
			Expect(deployed.Complete(&config)).To(Succeed())
			Expect(config.SSH.Signers).To(Equal(env.Config.SSH.Signers))
			Expect(deployed.Complete(&bootstrap.Config{})).To(MatchError(handover.ErrNotFound))
		})

		It("offers a stored key before the caller's", func(ctx context.Context) {
			pair := sample[corev1.Secret]("keypair-v1.yaml")
			pair.Namespace = env.Config.Worker.Namespace
			Expect(env.Client.Create(ctx, pair)).To(Succeed())
			deployed, config := find(ctx), env.Config
			Expect(deployed.Key).To(Equal(pair.Data["id_rsa"]))
			storedKey, err := sshtarget.ParseKey(deployed.Key, nil)
			Expect(err).NotTo(HaveOccurred())
			Expect(deployed.Complete(&config)).To(Succeed())
			Expect(config.SSH.Signers).To(HaveExactElements(
				WithTransform(ssh.Signer.PublicKey, Equal(storedKey.PublicKey())), Equal(env.Config.SSH.Signers[0])))
		})
	})
})
