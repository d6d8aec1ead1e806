package shoot_test

import (
	"context"
	"io/fs"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
)

var _ = Describe("The Cluster", func() {
	It("loses what is removed from the Shoot and the CloudProfile, even if an earlier release has made it", func(ctx context.Context) {
		env := bootstraptest.New(GinkgoT(), bootstraptest.Options{Bare: true})
		cluster := new(extensionsv1alpha1.Cluster)
		deploy := func(dir fs.FS) {
			GinkgoHelper()
			c := load(ctx, dir).Handover
			env.Config.Worker = c.Bootstrap.Worker
			c.Bootstrap, c.SkipMigration, c.Init.Command = env.Config, true, []string{"own-init"}
			steps, err := handover.NewSteps(c)
			Expect(err).NotTo(HaveOccurred())
			Expect(steps.DeployCompanions(ctx)).To(Succeed())
			Expect(env.Client.Get(ctx, client.ObjectKey{Name: c.Bootstrap.Worker.Namespace}, cluster)).To(Succeed())
		}
		deploy(sampleWith(func(_ *gardencorev1beta1.ShootSpec, pool *gardencorev1beta1.Worker) {
			pool.Labels = map[string]string{"removed": "true"}
		}))
		Expect(string(cluster.Spec.Shoot.Raw)).To(ContainSubstring(`"removed"`))
		cluster.Annotations, cluster.Spec.CloudProfile.Raw = nil, []byte(`{"spec": {"regions": [{"name": "removed"}]}}`)
		Expect(env.Client.Update(ctx, cluster)).To(Succeed())

		deploy(sample())
		Expect(string(cluster.Spec.Shoot.Raw) + string(cluster.Spec.CloudProfile.Raw)).NotTo(ContainSubstring(`"removed"`))
	})
})
