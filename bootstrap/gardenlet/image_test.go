package gardenlet

import (
	"bytes"
	"context"

	gardencorev1 "github.com/gardener/gardener/pkg/apis/core/v1"
	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = Describe("The gardenlet's image", func() {
	type (
		repository = gardencorev1.OCIRepository
		image      = seedmanagementv1alpha1.Image
	)
	const chart = "registry.example:5000/charts/gardenlet"
	tagged := repository{Repository: new(chart), Tag: new("v1.155.2")}
	worldWith := func(chartTag string, oci repository, given *image) *world {
		w := newWorld()
		for _, file := range w.config.Chart.files {
			file.Data = bytes.ReplaceAll(file.Data, []byte("tag: default"), []byte("tag: "+chartTag))
		}
		deployment := &w.config.Gardenlet.Spec.Deployment
		deployment.Helm.OCIRepository, deployment.Image = oci, given
		return w
	}

	DescribeTable("is", func(ctx context.Context, chartTag string, oci repository, given *image, want string) {
		w := worldWith(chartTag, oci, given)
		Expect(w.deploy(ctx)).To(Equal(Created))
		Expect(imagesOf(w.deployment(ctx))).To(Equal(want))
		Expect(w.deploy(ctx)).To(Equal(Completed))
	},
		Entry("the repository's version in place of latest", "latest", tagged, nil, "registry.example/gardenlet:v1.155.2"),
		Entry("also from a ref", "latest", repository{Ref: new(chart + ":v1.155.2")}, nil, "registry.example/gardenlet:v1.155.2"),
		Entry("also from a ref with a digest", "latest", repository{Ref: new("oci://" + chart + ":v1.155.2@sha256:ab")}, nil, "registry.example/gardenlet:v1.155.2"),
		Entry("also in a mirror", "latest", tagged, &image{Repository: new("mirror.example/gardenlet")}, "mirror.example/gardenlet:v1.155.2"),
		Entry("the chart's if that names a version", "v1.154.0", tagged, nil, "registry.example/gardenlet:v1.154.0"),
		Entry("latest if the user asks for it", "v1.154.0", tagged, &image{Tag: new("latest")}, "registry.example/gardenlet:latest"),
	)

	DescribeTable("is not latest by default: nothing is written with", func(ctx context.Context, oci repository) {
		w := worldWith("latest", oci, nil)
		Expect(w.deploy(ctx)).Error().To(MatchError(ContainSubstring("spec.deployment.image.tag")))
		Expect(w.writes).To(BeEmpty())
	},
		Entry("no repository", repository{}),
		Entry("only the chart's digest", repository{Repository: new(chart), Digest: new("sha256:ab")}),
		Entry("a digest in the place of the tag", repository{Repository: new(chart), Tag: new("sha256:ab")}),
		Entry("a ref with only a digest", repository{Ref: new(chart + "@sha256:ab")}),
		Entry("a ref with only a port", repository{Ref: new(chart)}),
		Entry("a repository whose tag is latest too", repository{Repository: new(chart), Tag: new("latest")}),
	)
})
