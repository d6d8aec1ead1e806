package gardenlet

import (
	"bytes"
	"context"
	"io/fs"
	"os"
	"strings"
	"testing/fstest"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

var _ = Describe("a chart", func() {
	pack := func() string {
		GinkgoHelper()
		loaded, err := loader.LoadDir("testdata/chart")
		Expect(err).NotTo(HaveOccurred())
		path, err := chartutil.Save(loaded, GinkgoT().TempDir())
		Expect(err).NotTo(HaveOccurred())
		return path
	}
	objectsOf := func(ctx context.Context, chart *Chart) ([]*unstructured.Unstructured, error) {
		c := validConfig()
		c.Chart = chart
		r, err := newRequest(c)
		Expect(err).NotTo(HaveOccurred())
		return r.objects(ctx, placeholderToken, findings{kubernetes: "v1.34.3-gke.100"})
	}

	DescribeTable("gives the same objects as its directory",
		func(ctx context.Context, load func() (*Chart, error)) {
			want, err := objectsOf(ctx, validConfig().Chart)
			Expect(err).NotTo(HaveOccurred())
			Expect(want).To(HaveLen(4))
			chart, err := load()
			Expect(err).NotTo(HaveOccurred())
			Expect(objectsOf(ctx, chart)).To(Equal(want))
		},
		Entry("from an archive file", func() (*Chart, error) { return LoadChart(pack()) }),
		Entry("from an archive stream", func() (*Chart, error) {
			data, err := os.ReadFile(pack())
			Expect(err).NotTo(HaveOccurred())
			return ReadChart(bytes.NewReader(data))
		}),
		Entry("from an fs.FS", func() (*Chart, error) { return ChartFromFS(os.DirFS("testdata"), "chart") }),
		Entry("saved with CRLF and byte order marks", func() (*Chart, error) {
			files, source := fstest.MapFS{}, os.DirFS("testdata/chart")
			Expect(fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				data, err := fs.ReadFile(source, name)
				files[name] = &fstest.MapFile{Data: []byte("\uFEFF" + strings.ReplaceAll(string(data), "\n", "\r\n"))}
				return err
			})).To(Succeed())
			return ChartFromFS(files, ".")
		}),
	)

	It("that is not there, or no chart, is an error that says where", func() {
		Expect(LoadChart("testdata/none")).Error().To(MatchError(fs.ErrNotExist))
		Expect(LoadChart("testdata")).Error().To(MatchError("load the chart testdata: Chart.yaml file is missing"))
		Expect(ChartFromFS(os.DirFS("."), "testdata")).Error().To(And(MatchError(fs.ErrNotExist), MatchError(MatchRegexp("in testdata: .*Chart.yaml"))))
		Expect(ReadChart(strings.NewReader("name: not an archive"))).Error().To(MatchError(ContainSubstring("read the chart archive")))
	})

	DescribeTable("that cannot be used leaves both clusters as they were",
		func(ctx context.Context, name, content, want string) {
			w := newWorld()
			var err error
			w.config.Chart, err = ChartFromFS(fstest.MapFS{
				"Chart.yaml": {Data: []byte("{apiVersion: v2, name: bad, version: 1.0.0}")},
				name:         {Data: []byte(content)},
			}, ".")
			Expect(err).NotTo(HaveOccurred())
			Expect(w.deploy(ctx)).Error().To(MatchError(ContainSubstring(want)))
			Expect(w.writes).To(BeEmpty())
		},
		Entry("a failing template", "templates/a.yaml", `{{ required "x is required" .Values.x }}`, "x is required"),
		Entry("broken YAML", "templates/a.yaml", `a: [`, "bad/templates/a.yaml"),
		Entry("a document that is no object", "templates/a.yaml", `data: {}`, "bad/templates/a.yaml gives a document without apiVersion"),
		Entry("a hook", "templates/a.yaml", `{apiVersion: v1, kind: Pod, metadata: {name: a, annotations: {helm.sh/hook: pre-install}}}`, "it has hooks"),
		Entry("CRDs", "crds/a.yaml", `{}`, "a crds directory"),
		Entry("another program's", "templates/a.yaml", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: a}}`, "makes no Deployment garden/gardenlet"),
	)
})
