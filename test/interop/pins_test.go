package interop_test

import (
	"go/version"
	"os"
	"os/exec"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"golang.org/x/mod/modfile"
	"golang.org/x/mod/semver"
)

const (
	gardenerModule = "github.com/gardener/gardener"
	libraryModule  = "github.com/gardenboot/gardenboot"
)

func goList(args ...string) []string {
	GinkgoHelper()
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Stderr = GinkgoWriter
	out, err := cmd.Output()
	Expect(err).NotTo(HaveOccurred())
	return strings.Split(strings.TrimSpace(string(out)), "\n")
}

func readModule(path string) (*modfile.File, map[string]string) {
	GinkgoHelper()
	data, err := os.ReadFile(path)
	Expect(err).NotTo(HaveOccurred())
	file, err := modfile.Parse(path, data, nil)
	Expect(err).NotTo(HaveOccurred())
	required := map[string]string{}
	for _, r := range file.Require {
		required[r.Mod.Path] = r.Mod.Version
	}
	return file, required
}

var _ = Describe("so that gardenadm can import the library without an upgrade", func() {
	DescribeTable("no version is above Gardener's pins",
		func(path string) {
			found := goList("-f", "{{.Module.GoMod}}\n{{.Module.Version}}", gardenerModule+"/charts")
			gardener, pins := readModule(found[0])
			// Gardener replaces this module by the directory in its own release.
			pins[gardenerModule+"/pkg/apis"] = found[1]

			ours, required := readModule(path)
			Expect(required).To(HaveKeyWithValue(gardenerModule+"/pkg/apis", found[1]))
			Expect(version.Compare("go"+ours.Go.Version, "go"+gardener.Go.Version)).To(BeNumerically("<=", 0))
			var above []string
			for module, have := range required {
				if pin, pinned := pins[module]; pinned && semver.Compare(have, pin) > 0 {
					above = append(above, module+" "+have+" > "+pin)
				}
			}
			Expect(above).To(BeEmpty())
		},
		Entry("in the library", "../../go.mod"),
		Entry("in bootstrap/shoot", "../../bootstrap/shoot/go.mod"),
		Entry("in this module, which requires both", "go.mod"),
	)

	It("only this module replaces anything, and only by this checkout, and the library does not require Gardener", func() {
		library, required := readModule("../../go.mod")
		Expect(library.Replace).To(BeEmpty())
		Expect(required).NotTo(HaveKey(gardenerModule))
		shoot, _ := readModule("../../bootstrap/shoot/go.mod")
		Expect(shoot.Replace).To(BeEmpty(), "go install refuses a module that has one")
		interop, _ := readModule("go.mod")
		Expect(interop.Replace).To(ConsistOf(HaveField("Old.Path", libraryModule), HaveField("Old.Path", libraryModule+"/bootstrap/shoot")))
	})

	It("only the gardenlet package links Helm", func() {
		helm := ContainElement(HavePrefix("helm.sh/"))
		Expect(goList("-deps", libraryModule+"/bootstrap")).NotTo(helm)
		Expect(goList("-deps", libraryModule+"/bootstrap/gardenlet")).To(helm)
	})
})
