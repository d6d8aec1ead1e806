package sshconfig

import (
	"cmp"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/gardenboot/gardenboot/internal/localfile"
	"github.com/gardenboot/gardenboot/sshtarget/internal/address"
)

// maxIncludeDepth is OpenSSH's limit.
const maxIncludeDepth = 16

// source is a file to start from.
type source struct {
	path       string
	includeDir string // for relative Include paths
	optional   bool
}

// settings collects the lines that apply to one host.
type settings struct {
	local
	alias      string
	lines      map[string][]directive
	wantsFinal bool // a "Match final" asks for a second pass
	final      bool
}

// scope says whether the lines of a block apply.
type scope struct {
	skipped   bool
	undecided *directive // a Host or Match that we cannot evaluate
}

func (s *settings) first(keyword string) (directive, bool) {
	if lines := s.lines[keyword]; len(lines) > 0 {
		return lines[0], true
	}
	return directive{}, false
}

func (s *settings) value(keyword string) string {
	if d, ok := s.first(keyword); ok {
		return d.args[0]
	}
	return ""
}

// preset sets a value as ssh's command line does, ahead of the files.
func (s *settings) preset(keyword, value string) {
	if value != "" {
		s.lines[keyword] = []directive{{keyword: keyword, written: keyword, args: []string{value}, place: s.alias}}
	}
}

func (s *settings) hostName() string {
	name := strings.NewReplacer("%%", "%", "%h", s.alias).Replace(cmp.Or(s.value("hostname"), "%h"))
	if strings.Contains(name, ":") {
		return name // the zone of an IPv6 address keeps its case
	}
	return strings.ToLower(name)
}

func (s *settings) userName() string { return cmp.Or(s.value("user"), s.login) }

func (s *settings) readAll(sources []source) error {
	for _, src := range sources {
		if err := s.read(src, scope{}, 0); err != nil {
			return err
		}
	}
	if !s.wantsFinal || s.final {
		return nil
	}
	s.final = true
	s.preset("hostname", cmp.Or(s.value("hostname"), "%h"))
	return s.readAll(sources)
}

func (s *settings) read(src source, outer scope, depth int) error {
	text, err := localfile.ReadText(src.path)
	if src.optional && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.ENOTDIR)) {
		return nil
	} else if err != nil {
		return err
	}
	current := outer
	for _, d := range parse(src.path, text) {
		switch how := treatmentOf(d.keyword); {
		case d.fault != nil && (d.keyword == "host" || d.keyword == "match"):
			current = scope{undecided: &d}
		case d.keyword == "host":
			name := s.alias
			if s.final {
				name = s.hostName()
			}
			current = scope{skipped: !address.MatchPatterns(d.args, name), undecided: outer.undecided}
		case d.keyword == "match":
			current = s.match(d)
			current.undecided = cmp.Or(current.undecided, outer.undecided)
		case current.skipped, how == ignored:
		case how == unknown && d.keyword != "":
			if !matchCommaList(strings.ToLower(s.value("ignoreunknown")), d.keyword) {
				err = d.errorf("OpenSSH has no such keyword; correct it, or list it in an earlier IgnoreUnknown")
			}
		case d.fault != nil:
			err = d.fault
		case d.keyword == "include":
			err = s.include(d, src.includeDir, current, depth)
		default:
			err = s.set(d, current)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *settings) include(d directive, dir string, current scope, depth int) error {
	if depth >= maxIncludeDepth {
		return d.errorf("nested more than %d deep (does a file include itself?)", maxIncludeDepth)
	}
	for _, arg := range d.args {
		pattern, err := s.expandPath(d, arg)
		if err != nil {
			return err
		}
		if !filepath.IsAbs(pattern) {
			pattern = filepath.Join(dir, pattern)
		}
		paths, _ := filepath.Glob(strings.ReplaceAll(pattern, "[!", "[^")) // a malformed pattern matches nothing
		for _, path := range paths {
			// As in a shell, a wildcard passes over hidden files, such as an editor's.
			if strings.HasPrefix(filepath.Base(path), ".") && !strings.HasPrefix(filepath.Base(pattern), ".") {
				continue
			}
			if err := s.read(source{path: path, includeDir: dir, optional: true}, current, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *settings) set(d directive, current scope) error {
	how, slot := treatmentOf(d.keyword), d.keyword
	if slot == "proxycommand" {
		slot = "proxyjump" // whichever comes first counts
	}
	if len(d.args) > 1 && (how == single || how == repeated) {
		return d.errorf("takes one value, but has %d; put one with spaces in quotes", len(d.args))
	}
	_, isSet := s.first(slot)
	switch {
	case isSet && how != repeated, slices.ContainsFunc(s.lines[slot], func(old directive) bool { return old.args[0] == d.args[0] }):
		return nil
	case current.undecided != nil && current.undecided.fault != nil:
		return current.undecided.fault
	case current.undecided != nil && d.keyword != "ignoreunknown":
		return d.errorf("it depends on the Match at %s, which cannot be evaluated here, as with exec and version; "+
			"add a host criterion to it, or set this option earlier for %s", current.undecided.place, s.alias)
	case how == unsupported && !isOneOf(d.args[0], "none", "no", "false"):
		return d.errorf("not supported, and it changes the route or whom to trust; remove it for this host")
	}
	s.lines[slot] = append(s.lines[slot], d)
	return nil
}
