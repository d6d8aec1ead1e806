package e2e_test

import (
	"context"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
)

var _ = Describe("With a real API server, Run", onLandscape, func() {
	It("names a missing CRD and a missing Cluster before it creates anything", patience, func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{})
		serve := func(ctx context.Context, served string, want OmegaMatcher) {
			crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: metav1.ObjectMeta{Name: "bastions.extensions.gardener.cloud"}}
			patch := `[{"op": "replace", "path": "/spec/versions/0/served", "value": ` + served + `}]`
			Expect(s.Client.Patch(ctx, crd, client.RawPatch(types.JSONPatchType, []byte(patch)))).To(Succeed())
			Eventually(ctx, s.Client.List).WithArguments(&extensionsv1alpha1.BastionList{}).Should(want)
		}
		DeferCleanup(func(ctx context.Context) { serve(ctx, "true", Succeed()) })
		serve(ctx, "false", Or(Satisfy(apierrors.IsNotFound), Satisfy(meta.IsNoMatchError)))
		fresh, err := clientFor(s.Kubeconfig)
		Expect(err).NotTo(HaveOccurred())
		for _, s.config.Client = range []client.Client{fresh, s.Client} { // the second still knows the kind
			Expect(s.start(ctx).failure()).To(MatchError(MatchRegexp("get Bastion .*does not serve the kind Bastion")))
		}
		serve(ctx, "true", Succeed())

		Expect(s.Client.Delete(ctx, &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: s.Namespace}})).To(Succeed())
		Expect(s.start(ctx).failure()).To(MatchError(ContainSubstring("get Cluster " + s.Namespace)))
		Expect(get(ctx, s.worker())).To(beAbsent())
	})

	together.It("hints in the status line when no extension serves the Worker", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{})
		s.config.Bastion, s.config.Worker.Spec.Type = nil, "unserved"
		s.start(ctx)
		Eventually(ctx, s.statuses).Should(ContainSubstring(`Wait for Worker: no status yet (is an extension of type "unserved" running`))
	})

	It("waits through a restart of it", patience, func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{ForbidServices: true})
		run := s.start(ctx)
		Eventually(ctx, s.statuses).Should(ContainSubstring("services is forbidden"))
		Expect(land.RestartAPIServer(func() {
			Eventually(ctx, s.statuses).Should(ContainSubstring("connection refused"))
		})).To(Succeed())
		Expect(s.AllowServices(ctx, true)).To(Succeed())
		expectRootShells(ctx, run.connector(), 1)
		Expect(s.Cloud.Created().Bastions).To(Equal(1))
		Expect(s.Cloud.Running()).To(Equal(cloud.Counts{Machines: 1, Bastions: 1}))
	})

	together.It("has single steps that delete a Worker with the confirmation that Gardener demands", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{})
		s.config.Worker = s.Worker(landscape.Pool{Name: "empty"})
		steps, err := bootstrap.NewWorker(s.config)
		Expect(err).NotTo(HaveOccurred())
		for _, step := range []func(context.Context) error{steps.Deploy, steps.Wait, steps.Destroy, steps.WaitCleanup} {
			Expect(step(ctx)).To(Succeed())
		}
		Expect(get(ctx, s.worker())).To(beAbsent())
	})
})
