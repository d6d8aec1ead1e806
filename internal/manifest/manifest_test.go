package manifest_test

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"unicode/utf16"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/gardenboot/gardenboot/internal/manifest"
)

const (
	secretYAML = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a\nstringData:\n  script: |\n    ---\n    grüß 🌱\n"
	configYAML = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n"
	clean      = secretYAML + "---\n" + configYAML
	secretJSON = `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a"},"stringData":{"script":"---\ngrüß 🌱\n"}}`
	configJSON = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"}}`
	secretHead = "apiVersion: v1\nkind: Secret\nmetadata: {name: a}\n"
	workerHead = "apiVersion: extensions.gardener.cloud/v1alpha1\nkind: Worker\nmetadata: {name: w}\n"
)

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(corev1.AddToScheme(scheme))
	utilruntime.Must(extensionsv1alpha1.AddToScheme(scheme))
	return scheme
}

func parse(name, text string) ([]manifest.Manifest, error) {
	return manifest.Parse(name, []byte(text), newScheme())
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func crlf(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }

func item(text string) string {
	return "- " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") + "\n"
}

var _ = DescribeTable("A file gives the same objects however it was saved",
	func(name, text string) {
		all, err := parse(name, text)
		Expect(err).NotTo(HaveOccurred())
		Expect(all).To(HaveExactElements(HaveField("JSON", MatchJSON(secretJSON)), HaveField("JSON", MatchJSON(configJSON))))
		Expect(all[0].Object.(*corev1.Secret).StringData).To(Equal(map[string]string{"script": "---\ngrüß 🌱\n"}))
	},
	Entry("clean", "a.yaml", clean),
	Entry("CRLF", "a.yaml", crlf(clean)),
	Entry("BOM", "a.yaml", "\ufeff"+clean),
	Entry("joined files, each with a BOM", "a.yaml", "\ufeff"+secretYAML+"\ufeff---\n"+configYAML),
	Entry("UTF-16 LE, as PowerShell redirects", "a.yaml", inUTF16(binary.LittleEndian, "\ufeff"+crlf(clean))),
	Entry("UTF-16 BE", "a.yaml", inUTF16(binary.BigEndian, "\ufeff"+clean)),
	Entry("no final newline", "a.yaml", strings.TrimSpace(clean)),
	Entry("empty documents", "a.yaml", "---\n---\n# Source: a\n\n---\n"+secretYAML+"--- # next\nnull\n---\t\n"+configYAML+"---\n \t\n"),
	Entry("directives and end markers", "a.yaml", "%YAML 1.1\n---\n"+secretYAML+"...\n%YAML 1.2\n---\n"+configYAML+"...\n"),
	Entry("flow style", "a.yaml", secretYAML+"---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}"),
	Entry("a merged key that is overridden", "a.yaml", secretYAML+"---\n<<: {apiVersion: v1, kind: Secret}\nkind: ConfigMap\nmetadata: {name: b}\n"),
	Entry("a List", "a.yaml", "apiVersion: v1\nkind: List\nmetadata: {resourceVersion: ''}\nitems:\n"+item(secretYAML)+item(configYAML)),
	Entry("a typed List, and an empty one", "a.yaml",
		secretYAML+"---\napiVersion: v1\nkind: ConfigMapList\nitems: [{metadata: {name: b}}]\n---\napiVersion: v1\nkind: List\nitems: []\n"),
	Entry("JSON values in a row", "a.json", secretJSON+"\n"+configJSON),
	Entry("JSON between markers", "a.yaml", secretJSON+"\n---\n"+configJSON),
	Entry("a JSON array with tabs", "a.json", "[\r\n\t"+secretJSON+",\r\n\t"+configJSON+"\r\n]"),
	Entry("JSON escapes that YAML lacks", "a.json", strings.Replace(secretJSON, "🌱", `\ud83c\udf31`, 1)+configJSON),
)

var _ = DescribeTable("A fault names its file and document",
	func(name, text, want string) {
		Expect(parse(name, text)).Error().To(MatchError(want))
	},
	Entry("a misspelt field", "a.yaml", "---\n"+configYAML+"---\n# a comment\n"+workerHead+"spec:\n  pools:\n  - minimun: 1\n",
		`a.yaml, document 2 (line 8): Worker: unknown field "spec.pools[0].minimun"`),
	Entry("a field in another letter case", "a.yaml", configYAML+"Data: {}\n", `a.yaml, document 1 (line 1): ConfigMap: unknown field "Data"`),
	Entry("a field of a List's item", "a.yaml", "apiVersion: v1\nkind: List\nitems:\n"+item(secretYAML)+item(configYAML+"spec: {}"),
		`a.yaml, document 1 (line 1), item 2: ConfigMap: unknown field "spec"`),
	Entry("a field of a List", "a.yaml", "apiVersion: v1\nkind: List\nitem: []\n", `a.yaml, document 1 (line 1): unknown field "item" in a List`),
	Entry("an unknown kind", "a.yaml", "apiVersion: v1\nkind: Secrte\n", `a.yaml, document 1 (line 1): unknown kind "Secrte" of "v1"`),
	Entry("a kind of another group", "a.yaml", "apiVersion: v1\nkind: worker\n",
		`a.yaml, document 1 (line 1): unknown kind "worker" of "v1"`),
	Entry("content on the marker's line, which kubectl refuses too", "a.yaml", secretYAML+"---\n--- "+configJSON,
		`a.yaml, document 2 (line 10): text follows a "---" on its line: move it to the next line`),
	Entry("two documents without a marker", "a.yaml", "{kind: Secret}\n{kind: ConfigMap}",
		`a.yaml, document 1 (line 1): more follows the document's end: put a line "---" between two documents`),
	Entry("Latin-1 in JSON", "a.json", strings.Replace(configJSON, `"b"`, "\"gr\xfcn\"", 1),
		"a.json, document 1 (line 1): this is not UTF-8; save the file as UTF-8"),
	Entry("no object", "values.yaml", "replicas: 1\n", "values.yaml, document 1 (line 1): it is not a Kubernetes object: it needs apiVersion and kind"),
	Entry("no name", "a.yaml", "apiVersion: v1\nkind: Secret\n", "a.yaml, document 1 (line 1): Secret: metadata.name is missing"),
	Entry("a duplicate key", "a.yaml", clean+"  name: c\n", `a.yaml, document 2 (line 10): line 14: duplicate key "name", first in line 13`),
	Entry("a duplicate key in opaque JSON", "a.json",
		configJSON+"\n"+`{"apiVersion":"extensions.gardener.cloud/v1alpha1","kind":"Worker","spec":{"providerConfig":{"a":1,"a":2}}}`,
		`a.json, document 2 (line 2): duplicate field "spec.providerConfig.a"`),
	Entry("a missing marker", "a.yaml", configYAML+secretYAML,
		`a.yaml, document 1 (line 1): line 5: duplicate key "apiVersion", first in line 1: is a line "---" missing?`),
	Entry("a duplicate object", "a.yaml", clean+"---\n"+configYAML,
		`a.yaml, document 3 (line 15): ConfigMap "b" is already in a.yaml, document 2 (line 10): remove one`),
	Entry("a tab", "a.yaml", clean+"data:\n\ta: b\n", "a.yaml, document 2 (line 10): not valid YAML near line 15: found character that cannot start any token (line 15: it is indented with a tab, and YAML allows only spaces)"),
	Entry("a no-break space", "a.yaml", "apiVersion:\u00a0v1\nkind: Secret\n",
		"a.yaml, document 1 (line 1): not valid YAML near line 2: mapping values are not allowed in this context (line 1: it holds a no-break or other special space; type a plain one)"),
	Entry("a fence", "a.yaml", "```yaml\n"+configYAML+"```\n",
		"a.yaml, document 1 (line 1): not valid YAML: found character that cannot start any token (line 1: it is a Markdown fence; remove it)"),
	Entry("a comment before JSON", "a.json", "// mine\n"+configJSON,
		"a.json, document 1 (line 1): line 1 is not valid JSON: look for a comment, or a comma, quote or bracket too many or too few"),
	Entry("a comma too many", "a.json", "{\n\"kind\": \"Secret\",\n}",
		"a.json, document 1 (line 1): line 3 is not valid JSON: look for a comment, or a comma, quote or bracket too many or too few"),
	Entry("Latin-1", "a.yaml", configYAML+"data: {a: gr\xfcn}\n",
		"a.yaml, document 1 (line 1): not valid YAML: invalid leading UTF-8 octet (line 5: this is not UTF-8; save the file as UTF-8)"),
	Entry("every one of them", "a.yaml", "[\n---\nb\n",
		"a.yaml, document 1 (line 1): not valid YAML near line 1: did not find expected node content\n"+
			"a.yaml, document 2 (line 3): it is not a Kubernetes object: it needs apiVersion and kind"),
)

var _ = DescribeTable("A fault in a Secret is explained without its value",
	func(rest, want string) {
		_, err := parse("a.yaml", secretHead+rest)
		Expect(err).To(MatchError(ContainSubstring(want)))
		Expect(err.Error()).NotTo(ContainSubstring("4711"))
	},
	Entry(nil, "data: {key: pw-4711}", "data[key] is not base64"),
	Entry(nil, "stringData: {key: 4711}", "(that of key): put it in quotes"),
	Entry(nil, "stringData: {key:pw4711}", "space after a colon"),
	Entry(nil, "stringData: {key: pw,4711}", "it is empty"),
	Entry(nil, "stringData: pw4711", "cannot unmarshal string"),
	Entry(nil, "stringData: 4711.5", "cannot unmarshal number"),
	Entry(nil, "stringData:\n  key: *pw4711", `starts with "*"`),
	Entry(nil, "stringData:\n  key: !pw4711", `starts with "!"`),
	Entry(nil, "stringData:\n  key: !!int pw4711", "put such a value in quotes"),
	Entry(nil, "stringData:\n  key: {{ pw4711 }}", "a key is not text"),
	Entry(nil, "stringData:\n  key: @pw4711", "cannot start any token"),
	Entry(nil, "stringData:\n  key: pw4711: x", "mapping values are not allowed"),
	Entry(nil, "stringData:\n  key: \"pw4711", "unexpected end of stream"),
	Entry(nil, "stringData:\n  ~: pw4711", "JSON cannot express"),
	Entry(nil, "stringData:\n  key: pw4711\n  key: pw4711", `duplicate key "key"`),
	Entry(nil, "stringData:\n--- pw4711", `text follows a "---"`),
	Entry(nil, "stringData:\nkey: pw4711", `unknown field "key"`),
	Entry(nil, "stringData:\nkey=pw4711: x", "not shown"),
)

var _ = Describe("Anchors", func() {
	const head = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: b\n  labels: &one {a: one, b: one}\n  annotations: &two {<<: *one, b: two, c: two}\n"

	DescribeTable("give the values that YAML specifies",
		func(data string, want map[string]string) {
			Expect(parse("a.yaml", head+"data: "+data)).To(HaveExactElements(HaveField("Object.Data", want)))
		},
		Entry("for an alias", "*one", map[string]string{"a": "one", "b": "one"}),
		Entry("for a key that overrides a merged one", "{<<: *one, a: own}", map[string]string{"a": "own", "b": "one"}),
		Entry("for another key before the merge", "{c: own, <<: *one}", map[string]string{"a": "one", "b": "one", "c": "own"}),
		Entry("for a merge of a merge", "{<<: *two}", map[string]string{"a": "one", "b": "two", "c": "two"}),
		Entry("for two merges, of which the first wins", "{<<: [*one, *two]}", map[string]string{"a": "one", "b": "one", "c": "two"}),
		Entry("for an anchor that is defined again", "{a: &x first, b: *x, c: &x second, d: *x}",
			map[string]string{"a": "first", "b": "first", "c": "second", "d": "second"}),
		Entry("for an anchor that is defined again after a merge used it", "{<<: *two, d: &one new, e: *one}",
			map[string]string{"a": "one", "b": "two", "c": "two", "d": "new", "e": "new"}),
		Entry("for a key that only looks like a merge", `{a: own, "<<": text}`, map[string]string{"a": "own", "<<": "text"}),
	)

	DescribeTable("are refused with the place",
		func(data, want string) {
			Expect(parse("a.yaml", head+"data:\n"+data)).Error().To(MatchError(HavePrefix("a.yaml, document 1 (line 1): " + want)))
		},
		Entry("for an overriding key before the merge", "  a: own\n  <<: *one", `line 9: "<<" also sets the key "a" of line 8`),
		Entry("for one before a merge of a merge", "  a: own\n  <<: [{}, *two]", `line 9: "<<" also sets the key "a" of line 8`),
		Entry("for two merge keys", "  <<: *one\n  <<: *two", "line 9: duplicate key"),
		Entry("for a value that holds itself", "  a: &x [*x]", "line 8: an alias is inside the value that it stands for"),
		Entry("for nested aliases", "  a: &a [x, x]\n"+nestedAliases(40), "line 24: the file's aliases stand for more than the limit of 4 MiB"),
		Entry("for many aliases of a long text", "  a: &a "+strings.Repeat("x", 1<<16)+"\n  b: ["+strings.Repeat("*a,", 1000)+"]",
			"line 9: the file's aliases stand for more than the limit of 4 MiB"),
	)
})

// nestedAliases returns lines that each stand for twice the one before.
func nestedAliases(levels int) (text string) {
	for i := range levels {
		name := strings.Repeat("a", i+1)
		text += fmt.Sprintf("  %[1]sa: &%[1]sa [*%[1]s, *%[1]s]\n", name)
	}
	return text
}

var _ = Describe("Read", func() {
	It("takes the manifests of a tree by path, and leaves the rest out", func() {
		file := func(text string) *fstest.MapFile { return &fstest.MapFile{Data: []byte(text)} }
		all, err := manifest.Read(fstest.MapFS{
			"b/c/secret.YML": file(secretYAML), "a.json": file(configJSON), "empty.yaml": file(""), "dir.yaml/w.yaml": file(workerHead),
			"README.md": file("["), ".hidden.yaml": file("["), ".git/a.yaml": file("["), "a.yaml~": file("["),
		}, newScheme())
		Expect(err).NotTo(HaveOccurred())
		Expect(all).To(HaveExactElements(
			HaveField("Source.File", "a.json"), HaveField("Source.File", "b/c/secret.YML"), HaveField("Source.File", "dir.yaml/w.yaml")))
	})

	It("follows a link to a file, and finds an object that is in two files", func() {
		dir := GinkgoT().TempDir()
		Expect(os.WriteFile(filepath.Join(dir, "a.yaml"), []byte(configYAML), 0o600)).To(Succeed())
		Expect(os.Symlink("a.yaml", filepath.Join(dir, "b.yaml"))).To(Succeed())
		Expect(manifest.Read(os.DirFS(dir), newScheme())).Error().To(MatchError(HavePrefix(`b.yaml, document 1 (line 1): ConfigMap "b" is already in a.yaml`)))
	})

	It("reads a projected volume like a plain directory", func() {
		plain := fstest.MapFS{"a.yaml": {Data: []byte("\ufeff" + crlf(configYAML))}, "sub/b.yaml": {Data: []byte(secretYAML)}}
		dir := GinkgoT().TempDir()
		Expect(os.CopyFS(filepath.Join(dir, "..2026_01_01"), plain)).To(Succeed())
		for link, target := range map[string]string{"..data": "..2026_01_01", "a.yaml": "..data/a.yaml", "sub": "..data/sub", "README": "..data/gone"} {
			Expect(os.Symlink(target, filepath.Join(dir, link))).To(Succeed())
		}
		want, err := manifest.Read(plain, newScheme())
		Expect(want, err).To(HaveLen(2))
		Expect(manifest.Read(os.DirFS(dir), newScheme())).To(Equal(want))
	})

	DescribeTable("refuses a link",
		func(link, target, want string) {
			dir := GinkgoT().TempDir()
			Expect(os.Mkdir(filepath.Join(dir, "sub"), 0o700)).To(Succeed())
			Expect(os.Symlink(target, filepath.Join(dir, link))).To(Succeed())
			Expect(manifest.Read(os.DirFS(dir), newScheme())).Error().To(MatchError(ContainSubstring(want)))
		},
		Entry("to a directory above it", "sub/up", "..", "sub/up: links form a loop"),
		Entry("to itself", "self", "self", "self: too many levels of symbolic links"),
		Entry("to a manifest that is gone", "a.yaml", "gone.yaml", "a.yaml: no such file"),
	)

	It("refuses a missing directory and a named pipe", func() {
		Expect(manifest.Read(os.DirFS(filepath.Join(GinkgoT().TempDir(), "missing")), newScheme())).Error().To(MatchError(fs.ErrNotExist))
		Expect(manifest.Read(fstest.MapFS{"a.yaml": {Mode: fs.ModeNamedPipe}}, newScheme())).Error().To(MatchError("a.yaml: is not a regular file"))
	})
})

// FuzzParse holds that what was read reads the same again, and that no text
// around a Secret's value brings it into an error.
func FuzzParse(f *testing.F) {
	for _, seed := range []string{clean, secretJSON + configJSON, "%YAML 1.1\n---\n...\n--- [", "kind: List\nitems:\n" + item(clean), "*", "!", "{{", "\""} {
		f.Add(seed, "")
	}
	scheme := newScheme()
	f.Fuzz(func(t *testing.T, text, after string) {
		all, _ := manifest.Parse("a.yaml", []byte(text), scheme)
		for _, m := range all {
			again, err := manifest.Parse("a.json", m.JSON, scheme)
			if err != nil || len(again) != 1 || string(again[0].JSON) != string(m.JSON) {
				t.Fatalf("%s reads as %v, %v", m.JSON, again, err)
			}
		}
		const value = "Zq7hunter2"
		if strings.ContainsAny(text+after, "\r\n\x00\u0085\u2028\u2029") || strings.Contains(text+after, value) {
			return
		}
		// Text that makes the value a key is a key to any reader.
		if _, err := manifest.Parse("a.yaml", []byte(secretHead+"stringData:\n  key: "+text+value+after+"\n"), scheme); err != nil &&
			strings.Contains(err.Error(), value) && !strings.Contains(err.Error(), "duplicate key") {
			t.Fatalf("the error quotes the value: %v", err)
		}
	})
}
