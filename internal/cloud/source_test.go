//go:build upstream

package cloud_test

import (
	"archive/zip"
	"context"
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/cloud"
)

// These specs hold our data to each extension's source. They parse it, because the
// extensions do not compile against our Gardener.

// sourceOf returns the directory that holds the extension's packages.
func sourceOf(ctx context.Context, c cloud.Cloud) fs.FS {
	GinkgoHelper()
	module, below := "github.com/gardener/gardener-extension-provider-"+c.Type, "pkg"
	if c.Type == "local" {
		module, below = "github.com/gardener/gardener", "pkg/provider-local"
	}
	download := exec.CommandContext(ctx, "go", "mod", "download", "-json", module+"@"+c.Version)
	download.Dir = GinkgoT().TempDir() // outside our module, whose go.sum it would extend
	out, err := download.Output()
	var found struct{ Zip string }
	// For a module that needs a newer Go to compile, Go names the archive and reports an error too.
	Expect(json.Unmarshal(out, &found)).To(Succeed())
	Expect(found.Zip).To(BeARegularFile(), "%v: %s", err, out)
	archive, err := zip.OpenReader(found.Zip)
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(archive.Close)
	source, err := fs.Sub(archive, module+"@"+c.Version+"/"+below)
	Expect(err).NotTo(HaveOccurred())
	return source
}

// inspect visits the syntax of the files that match pattern, except tests.
func inspect(source fs.FS, pattern string, visit func(ast.Node)) {
	GinkgoHelper()
	names, _ := fs.Glob(source, pattern)
	Expect(names).NotTo(BeEmpty(), pattern)
	for _, name := range names {
		if !strings.HasSuffix(name, "_test.go") {
			text, err := fs.ReadFile(source, name)
			Expect(err).NotTo(HaveOccurred())
			file, err := parser.ParseFile(token.NewFileSet(), name, text, parser.SkipObjectResolution)
			Expect(err).NotTo(HaveOccurred())
			for node := range ast.Preorder(file) {
				visit(node)
			}
		}
	}
}

func stringsIn(source fs.FS, pattern string) (all []string) {
	GinkgoHelper()
	inspect(source, pattern, func(node ast.Node) {
		if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING {
			text, _ := strconv.Unquote(literal.Value)
			all = append(all, text)
		}
	})
	return all
}

// apiTypes turns the types of one package into the paths of [cloud.Cloud.Fields].
type apiTypes struct {
	declared map[string]ast.Expr
	fields   map[string]cloud.FieldType
}

func (a apiTypes) add(path string, of ast.Expr) {
	switch of := of.(type) {
	case *ast.StarExpr:
		a.add(path, of.X)
	case *ast.ArrayType:
		a.fields[path] = cloud.List
		a.add(path+"[]", of.Elt)
	case *ast.StructType:
		a.fields[path] = cloud.Object
		for _, field := range of.Fields.List {
			a.addField(path, field)
		}
	case *ast.Ident:
		switch declared := a.declared[of.Name]; {
		case declared != nil:
			a.add(path, declared)
		case of.Name == "string":
			a.fields[path] = cloud.Text
		case of.Name == "bool":
			a.fields[path] = cloud.Boolean
		default:
			Expect(of.Name).To(MatchRegexp(`^(int|float)\d*$`))
			a.fields[path] = cloud.Number
		}
	default: // a map, or a type of another package
		a.fields[path] = cloud.Opaque
	}
}

func (a apiTypes) addField(path string, field *ast.Field) {
	var name string
	if field.Tag != nil {
		name, _, _ = strings.Cut(reflect.StructTag(strings.Trim(field.Tag.Value, "`")).Get("json"), ",")
	}
	foreign, isForeign := field.Type.(*ast.SelectorExpr)
	switch {
	case name != "":
		a.add(path+"."+name, field.Type)
	case len(field.Names) > 0:
		a.add(path+"."+field.Names[0].Name, field.Type)
	case isForeign:
		Expect(foreign.Sel.Name).To(Equal("TypeMeta"))
		a.fields[path+".apiVersion"], a.fields[path+".kind"] = cloud.Text, cloud.Text
	default:
		a.add(path, field.Type)
	}
}

var _ = Describe("The extension's source", func() {
	for _, c := range cloud.Known() {
		It("has the fields that we list for "+c.Type, func(ctx context.Context) {
			source, api := sourceOf(ctx, c), "apis/"+c.Type+"/v1alpha1"
			types := apiTypes{map[string]ast.Expr{}, map[string]cloud.FieldType{}}
			inspect(source, api+"/types*.go", func(node ast.Node) {
				if spec, ok := node.(*ast.TypeSpec); ok {
					types.declared[spec.Name.Name] = spec.Type
				}
			})
			for _, kind := range []string{"BackupBucketConfig", "CloudProfileConfig", "ControlPlaneConfig", "InfrastructureConfig", "WorkerConfig"} {
				if declared := types.declared[kind]; declared != nil {
					types.add(kind, declared)
				}
			}
			if os.Getenv("UPDATE_GOLDEN") != "" {
				var text []byte
				for _, path := range slices.Sorted(maps.Keys(types.fields)) {
					text = fmt.Appendln(text, path, types.fields[path])
				}
				Expect(os.WriteFile("fields/"+c.Type+".txt", text, 0o644)).To(Succeed())
				return
			}
			Expect(c.Fields()).To(Equal(types.fields))
			group, _, _ := strings.Cut(c.APIVersion(), "/")
			Expect(stringsIn(source, api+"/register.go")).To(ContainElement(group))
		})

		if c.Type == "local" {
			continue // it takes its key's name from Gardener
		}
		It("has the DNS type and the keys that we list for "+c.Type, func(ctx context.Context) {
			ours := slices.Concat(slices.Concat(c.Credentials.Logins...), slices.Collect(maps.Values(c.Credentials.ForDNS)), []string{c.DNSType})
			theirs := append(stringsIn(sourceOf(ctx, c), c.Type+"/*.go"), "token") // a constant of Gardener's
			for _, name := range ours {
				Expect(slices.Contains(theirs, name)).To(BeTrue(), name)
			}
		})
	}
})
