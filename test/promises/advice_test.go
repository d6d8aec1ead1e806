package promises_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// toolSources parses the code that is linked into the tool.
func toolSources() (files []*ast.File) {
	GinkgoHelper()
	for _, dir := range []string{"bastion", "bootstrap", "flow", "internal", "sshtarget"} {
		Expect(filepath.WalkDir("../../"+dir, func(path string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case slices.Contains([]string{"bootstraptest", "sshserver", "testdata"}, entry.Name()):
				return fs.SkipDir
			case !strings.HasSuffix(path, ".go"), strings.HasSuffix(path, "_test.go"):
				return nil
			}
			file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
			files = append(files, file)
			return err
		})).To(Succeed())
	}
	return files
}

// goNames returns the exported fields, functions and types of files, but not the
// words that mean something outside Go too.
func goNames(files []*ast.File) map[string]bool {
	names := map[string]bool{}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			switch node := node.(type) {
			case *ast.FuncDecl:
				names[node.Name.Name] = node.Name.IsExported()
			case *ast.TypeSpec:
				names[node.Name.Name] = node.Name.IsExported()
			case *ast.Field:
				for _, name := range node.Names {
					names[name.Name] = name.IsExported()
				}
			}
		}
	}
	const kinds = "Bastion Bastions CloudProfile Cluster ConfigMap CredentialsBinding DNSRecord Gardenlet Infrastructure List Machine Machines " +
		"Namespace Node Nodes OperatingSystemConfig Pod Pods Project Secret Secrets Shoot ShootState Worker"
	for word := range strings.FieldsSeq(kinds + " API CA DNS Hostname HTTP ID IP IPs JSON Kubernetes Match ProxyCommand SSH Type URL") {
		delete(names, word)
	}
	return names
}

var (
	// goNameIn finds a word where an error would name a field or a function: beside a dot,
	// inside a sentence, or as what the message is about.
	goNameIn = regexp.MustCompile(`(?:\w\.|%s\.|[a-z,;] \(?|\()([A-Z]\w+)|^([A-Z]\w+)(?:\[|: [a-z%]| is (?:nil|negative|missing|empty))`)
	// dottedName is Go's, whatever its words are.
	dottedName = regexp.MustCompile(`\b[A-Z]\w+\.[A-Z]`)
	// objectField is a path that errs.ForTool rewrites as it stands in a manifest.
	objectField = regexp.MustCompile(`\b(Worker|Infrastructure|DNSRecord)\.(Name|Namespace|Spec)[\w.\[\]%]*`)
)

// messagesWithGoNames returns the string literals that name one of names, apart from
// those that errs.GoOrTool keeps from the tool.
func messagesWithGoNames(file *ast.File, names map[string]bool) (messages []string) {
	var visit func(ast.Node) bool
	visit = func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.CallExpr:
			if called, ok := node.Fun.(*ast.SelectorExpr); ok && called.Sel.Name == "GoOrTool" {
				ast.Inspect(node.Args[1], visit)
				return false
			}
		case *ast.BasicLit:
			if !strings.HasPrefix(node.Value, `"`) {
				break
			}
			text, _ := strconv.Unquote(node.Value) // it has been parsed
			text = objectField.ReplaceAllString(text, "")
			found := goNameIn.FindAllStringSubmatch(text, -1)
			if dottedName.MatchString(text) || slices.ContainsFunc(found, func(match []string) bool { return names[match[1]+match[2]] }) {
				messages = append(messages, node.Value)
			}
		}
		return true
	}
	ast.Inspect(file, visit)
	return messages
}

var _ = It("The tool's advice names flags and files, and no Go field", func() {
	list, err := os.ReadFile("testdata/go-only-messages.txt")
	Expect(err).NotTo(HaveOccurred())
	listed := slices.DeleteFunc(strings.Split(string(list), "\n"), func(line string) bool { return !strings.HasPrefix(line, `"`) })

	files := toolSources()
	names := goNames(files)
	var found []string
	for _, file := range files {
		found = append(found, messagesWithGoNames(file, names)...)
	}
	expectAllIn := func(some, all []string, advice string) {
		GinkgoHelper()
		if rest := slices.DeleteFunc(slices.Clone(some), func(message string) bool { return slices.Contains(all, message) }); len(rest) > 0 {
			Fail(advice + "\n" + strings.Join(rest, "\n")) // Gomega would cut a long list short
		}
	}
	expectAllIn(found, listed, "Word these for the tool with errs.GoOrTool. If no flag or file can cause one, add it to testdata/go-only-messages.txt:")
	expectAllIn(listed, found, "Remove these from testdata/go-only-messages.txt:")
})
