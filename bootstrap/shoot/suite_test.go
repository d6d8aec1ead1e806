package shoot_test

import (
	"context"
	"io/fs"
	"os"
	"testing"
	"testing/fstest"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/bootstrap/shoot"
)

func TestShoot(t *testing.T) {
	RegisterFailHandler(Fail)
	RunSpecs(t, "shoot")
}

const sampleDir = "../../examples/shoot"

// sample returns a copy of the sample directory.
func sample() fstest.MapFS {
	GinkgoHelper()
	dir := fstest.MapFS{}
	names, err := fs.Glob(os.DirFS(sampleDir), "*.yaml")
	Expect(err).NotTo(HaveOccurred())
	for _, name := range names {
		data, err := os.ReadFile(sampleDir + "/" + name)
		Expect(err).NotTo(HaveOccurred())
		dir[name] = &fstest.MapFile{Data: data}
	}
	return dir
}

// change edits a Shoot and its control plane pool.
type change func(*gardencorev1beta1.ShootSpec, *gardencorev1beta1.Worker)

func sampleWith(edit change) fstest.MapFS {
	GinkgoHelper()
	dir, changed := sample(), new(gardencorev1beta1.Shoot)
	Expect(yaml.UnmarshalStrict(dir["shoot.yaml"].Data, changed)).To(Succeed())
	edit(&changed.Spec, &changed.Spec.Provider.Workers[0])
	var err error
	dir["shoot.yaml"].Data, err = yaml.Marshal(changed)
	Expect(err).NotTo(HaveOccurred())
	return dir
}

func load(ctx context.Context, dir fs.FS) shoot.Config {
	GinkgoHelper()
	c, err := shoot.Load(ctx, dir)
	Expect(err).NotTo(HaveOccurred())
	return c
}
