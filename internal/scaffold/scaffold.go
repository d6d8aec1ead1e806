// Package scaffold writes a new Shoot's directory, for "gardenboot init".
//
// templates/ has one template for each file, and templates/clouds/ the parts that
// differ between the clouds. inputs.go lists what a user may fill in.
package scaffold

import (
	"bytes"
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"
	"unicode/utf8"

	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/errs"
)

//go:embed templates
var templates embed.FS

// BlankPrefix and an input's name stand where the user has not given a value.
const BlankPrefix = "FILL-IN-"

const credentialsFile = "credentials.yaml"

// File is one file of the directory.
type File struct {
	Name string
	Text []byte
}

// Directory is what [Render] has made.
type Directory struct {
	Files []File
	// Blanks are the inputs that the user must still fill in.
	Blanks []Input
}

// Render returns the directory for a provider. The keys of given are names of
// its [Inputs]. Its errors quote no value.
func Render(provider string, given map[string]string) (Directory, error) {
	r := renderer{inputs: Inputs(provider), given: given, used: map[string]bool{}}
	if len(r.inputs) == 0 {
		return Directory{}, fmt.Errorf("there are no templates for the provider %q", provider)
	}
	if err := r.checkGiven(provider); err != nil {
		return Directory{}, err
	}
	set, err := template.New("").Funcs(template.FuncMap{"value": r.value, "raw": r.raw, "quote": strconv.Quote}).
		ParseFS(templates, "templates/*.tmpl", "templates/clouds/"+provider+".tmpl")
	if err != nil {
		return Directory{}, err
	}
	var dir Directory
	for _, name := range []string{"cloudprofile.yaml", credentialsFile, "extensions.yaml", "project.yaml", "shoot.yaml"} {
		var text bytes.Buffer
		r.explained = map[string]bool{}
		if err := set.ExecuteTemplate(&text, name+".tmpl", cloud.Of(provider)); err != nil {
			return Directory{}, err
		}
		dir.Files = append(dir.Files, File{name, text.Bytes()})
	}
	for _, input := range r.inputs {
		if r.used[input.Name] && r.raw(input.Name) == "" {
			dir.Blanks = append(dir.Blanks, input)
		}
	}
	return dir, nil
}

type renderer struct {
	inputs    []Input
	given     map[string]string
	used      map[string]bool // the inputs that a template has written
	explained map[string]bool // the inputs that have their comment in the current file
}

func (r *renderer) input(name string) (Input, bool) {
	if i := slices.IndexFunc(r.inputs, func(input Input) bool { return input.Name == name }); i >= 0 {
		return r.inputs[i], true
	}
	return Input{}, false
}

// plainName matches what can be shown in an error. Anything else may be a part of a secret.
var plainName = regexp.MustCompile(`^[a-zA-Z_-]{1,40}$`)

func (r *renderer) checkGiven(provider string) error {
	var wrong errs.Problems
	for _, name := range slices.Sorted(maps.Keys(r.given)) {
		switch input, known := r.input(name); {
		case !known && !plainName.MatchString(name):
			wrong.Addf("a name before \"=\" is none that this provider has; see gardenboot init --help")
		case !known:
			wrong.Addf("%s: the provider %s has no such value; see gardenboot init --help", name, provider)
		case r.given[name] == "":
			wrong.Addf("%s: is empty; give a value, or leave it out", name)
		case !utf8.ValidString(r.given[name]):
			wrong.Addf("%s: is not UTF-8", name)
		case r.given[input.Excludes] != "":
			wrong.Addf("%s and %s: give only one of them", name, input.Excludes)
		}
	}
	return wrong.Err(nil)
}

// raw returns an input's value or default, or else "". Templates use it in conditions.
func (r *renderer) raw(name string) string {
	input, _ := r.input(name)
	if other, _ := r.input(input.DefaultNeeds); r.given[other.Name] != "" && r.given[other.Name] != other.Default {
		return r.given[name]
	}
	return cmp.Or(r.given[name], input.Default)
}

// value returns an input as YAML text, which must end its line. The first time in each
// file, a comment says where to find the value.
func (r *renderer) value(name string) (string, error) {
	input, known := r.input(name)
	if !known {
		return "", fmt.Errorf("there is no input %q", name)
	}
	comment := " # " + input.Help
	if r.explained[name] {
		comment = ""
	}
	r.used[name], r.explained[name] = true, true
	switch text := r.raw(name); {
	case text != "":
		return strconv.Quote(text) + comment, nil // each of Go's escapes means the same in YAML
	case input.ManyLines:
		return "|" + comment + "\n    " + BlankPrefix + name, nil // indented for a key of stringData
	default:
		// In single quotes, what the user types stays text, and a backslash is no escape.
		return "'" + BlankPrefix + name + "'" + comment, nil
	}
}

// Write puts the files into path, which it makes if needed. It overwrites nothing,
// and after an error none of its files is left. People commit such a directory, so
// unless it has a .gitignore, Write adds one that keeps the credentials out.
func (d Directory) Write(path string) error {
	var existing []string
	for _, file := range d.Files {
		if _, err := os.Lstat(filepath.Join(path, file.Name)); err == nil {
			existing = append(existing, file.Name)
		}
	}
	if len(existing) > 0 {
		return fmt.Errorf("%s has %s already, so nothing was written\nName another directory", path, strings.Join(existing, ", "))
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	files := d.Files
	if _, err := os.Lstat(filepath.Join(path, ".gitignore")); err != nil {
		files = append([]File{{".gitignore", []byte("/" + credentialsFile + "\n")}}, files...)
	}
	for i, file := range files {
		if err := file.create(path); err != nil {
			for _, written := range files[:i] {
				err = errors.Join(err, os.Remove(filepath.Join(path, written.Name)))
			}
			return err
		}
	}
	return nil
}

func (f File) create(dir string) error {
	mode := fs.FileMode(0o644)
	if f.Name == credentialsFile {
		mode = 0o600
	}
	file, err := os.OpenFile(filepath.Join(dir, f.Name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(f.Text)
	if err = errors.Join(err, file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
