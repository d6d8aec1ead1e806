package gardenlet

import (
	"os"
	"path/filepath"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

var _ = It("LoadGardenlet takes a file with one Gardenlet and nothing else", func() {
	const head = "apiVersion: seedmanagement.gardener.cloud/v1alpha1\nkind: Gardenlet\n"
	path := filepath.Join(GinkgoT().TempDir(), "gardenlet.yaml")
	saved := func(text string) string {
		Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
		return path
	}
	Expect(LoadGardenlet(path)).Error().To(MatchError(os.ErrNotExist))
	Expect(LoadGardenlet(saved(head + "metadata: {name: a}"))).To(HaveField("Name", "a"))
	Expect(LoadGardenlet(saved(head + "metadata: {title: a}"))).Error().To(MatchError(path + `, document 1 (line 1): Gardenlet: unknown field "metadata.title"`))
	Expect(LoadGardenlet(saved(head + "metadata: {name: a}\n---\n" + head + "metadata: {name: b}"))).Error().To(MatchError(path + " must hold one Gardenlet and nothing else"))
})
