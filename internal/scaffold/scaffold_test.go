package scaffold_test

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing/fstest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/manifest"
	"github.com/gardenboot/gardenboot/internal/scaffold"
)

type values = map[string]string

func render(provider string, given values) scaffold.Directory {
	GinkgoHelper()
	dir, err := scaffold.Render(provider, given)
	Expect(err).NotTo(HaveOccurred())
	return dir
}

func textOf(dir scaffold.Directory) (text string) {
	for _, file := range dir.Files {
		text += string(file.Text)
	}
	return text
}

// secretOf reads the whole directory strictly, and returns its credentials.
func secretOf(dir scaffold.Directory) values {
	GinkgoHelper()
	files := fstest.MapFS{}
	for _, file := range dir.Files {
		files[file.Name] = &fstest.MapFile{Data: file.Text}
	}
	objects, err := manifest.ReadConfigDir(files)
	Expect(err).NotTo(HaveOccurred())
	var secret *corev1.Secret
	for _, m := range objects {
		if found, ok := m.Object.(*corev1.Secret); ok {
			secret = found
		}
	}
	Expect(secret).NotTo(BeNil())
	return secret.StringData
}

var _ = Describe("Render", func() {
	for _, known := range cloud.Known() {
		It("lists exactly the blanks that it leaves for "+known.Type, func() {
			dir, given := render(known.Type, nil), values{}
			Expect(secretOf(dir)).NotTo(BeEmpty())
			for _, blank := range dir.Blanks {
				given[blank.Name] = "filled"
			}
			written := values{}
			for _, match := range regexp.MustCompile(scaffold.BlankPrefix+`([a-z-]+)`).FindAllStringSubmatch(textOf(dir), -1) {
				written[match[1]] = "filled"
			}
			Expect(written).To(And(Not(BeEmpty()), Equal(given)))
			Expect(textOf(render(known.Type, given))).NotTo(ContainSubstring(scaffold.BlankPrefix))
		})

		It("writes each value that it takes for "+known.Type, func() {
			for _, input := range scaffold.Inputs(known.Type) {
				dir := render(known.Type, values{input.Name: "4321"})
				Expect(textOf(dir)).To(ContainSubstring(`"4321"`), input.Name)
				Expect(secretOf(dir)).NotTo(BeEmpty())
			}
		})
	}

	DescribeTable("keeps a value as text", func(password string) {
		Expect(secretOf(render("openstack", values{"password": password}))).To(HaveKeyWithValue("password", password))
	},
		Entry(nil, "0123"), Entry(nil, "no"), Entry(nil, "null"), Entry(nil, `a'b"c\n #d: {e}`), Entry(nil, "!tag *alias"),
		Entry(nil, "{{.Type}}"), Entry(nil, " a\n---\nkind: Shoot\t"), Entry(nil, "pä\u00a0ß\u0085\u2028\ufeff\x7f🔑"),
	)

	It("writes an application credential in place of a user", func() {
		secret := secretOf(render("openstack", values{"application-credential-id": "a"}))
		Expect(slices.Sorted(maps.Keys(secret))).To(Equal([]string{"applicationCredentialID", "applicationCredentialSecret", "authURL", "domainName", "tenantName"}))
	})

	It("asks for the chart of another operating system", func() {
		Expect(render("aws", values{"image-name": "ubuntu"}).Blanks).To(ContainElement(HaveField("Name", "os-chart")))
	})

	It("does not give a Shoot of another name the default's domain", func() {
		Expect(render("local", values{"name": "other"}).Blanks).To(ContainElement(HaveField("Name", "dns-domain")))
	})

	DescribeTable("refuses, and quotes no value", func(given values, want string) {
		Expect(scaffold.Render("openstack", given)).Error().To(MatchError(And(ContainSubstring(want), Not(ContainSubstring("s3cret")))))
	},
		Entry("an unknown name", values{"pass-word": "s3cret"}, "pass-word: the provider openstack has no such value"),
		Entry("a secret in the place of a name", values{"s3cret": "="}, "is none that this provider has"),
		Entry("an empty value", values{"region": ""}, "region: is empty"),
		Entry("Latin-1", values{"password": "s3cret\xe4"}, "password: is not UTF-8"),
		Entry("two logins", values{"password": "s3cret", "application-credential-secret": "s3cret"}, "give only one"),
	)
})

var _ = Describe("Write", func() {
	It("makes the directory, and keeps the credentials from other users and from git", Label("real"), func(ctx context.Context) {
		path := filepath.Join(GinkgoT().TempDir(), "new", "shoot")
		Expect(render("aws", nil).Write(path)).To(Succeed())
		Expect(os.Stat(path + "/credentials.yaml")).To(HaveField("Mode()", fs.FileMode(0o600)))
		Expect(exec.CommandContext(ctx, "git", "init", "--quiet", path).Run()).To(Succeed())
		Expect(exec.CommandContext(ctx, "git", "-C", path, "ls-files", "--others", "--exclude-per-directory=.gitignore").Output()).To(
			BeEquivalentTo(".gitignore\ncloudprofile.yaml\nextensions.yaml\nproject.yaml\nshoot.yaml\n"))
	})

	It("leaves the user's own .gitignore as it is", func() {
		path := GinkgoT().TempDir()
		Expect(os.WriteFile(path+"/.gitignore", []byte("mine"), 0o600)).To(Succeed())
		Expect(render("aws", nil).Write(path)).To(Succeed())
		Expect(os.ReadFile(path + "/.gitignore")).To(BeEquivalentTo("mine"))
	})

	DescribeTable("writes nothing if one name is taken", func(take func(path string) error) {
		path := GinkgoT().TempDir()
		Expect(take(path + "/shoot.yaml")).To(Succeed())
		Expect(render("aws", nil).Write(path)).To(MatchError(ContainSubstring("has shoot.yaml already")))
		Expect(os.ReadDir(path)).To(HaveLen(1))
	},
		Entry("by a file", func(path string) error { return os.WriteFile(path, nil, 0o600) }),
		Entry("by a link to nowhere", func(path string) error { return os.Symlink("other.yaml", path) }),
	)
})
