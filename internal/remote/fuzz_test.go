package remote_test

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/internal/remote"
)

func FuzzScriptRoundTrip(f *testing.F) {
	f.Add("it's", "a\n#calls\n\\047!%s || exit", true)
	f.Add("", `"$_newline"`+"\xff", false)
	f.Fuzz(func(t *testing.T, a, b string, sudo bool) {
		g := NewWithT(t)
		script := remote.Script{Library: remote.Files, Sudo: sudo, Calls: []remote.Call{remote.Run(a, b)}}
		command, input, err := script.Encode()
		if strings.Contains(a+b, "\x00") {
			g.Expect(err).To(MatchError(remote.ErrNUL))
			return
		}
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(command).To(MatchRegexp(`^[ -~]*$`))
		g.Expect(command).NotTo(MatchRegexp(`!|\\[^0-3]`), "fish or tcsh would change it")
		parsed, err := remote.ParseCommand(command)
		g.Expect(err).NotTo(HaveOccurred())
		for line := range strings.Lines(input) {
			call, err := remote.ParseCall(line)
			g.Expect(err).NotTo(HaveOccurred())
			parsed.Calls = append(parsed.Calls, call)
		}
		g.Expect(parsed).To(Equal(script))
	})
}

func FuzzParseListing(f *testing.F) {
	f.Add("41ed/40 .//\n81a4/1/0/root/0/root .//a\nb\n")
	f.Add("81a4/1 .//../a\n")
	f.Fuzz(func(t *testing.T, reply string) {
		tree := remote.NewTree()
		_ = tree.AddHashes(reply)
		if err := tree.AddListing(reply); err != nil {
			return
		}
		for name := range tree.Entries {
			if path.IsAbs(name) || slices.Contains(strings.Split(name, "/"), "..") {
				t.Errorf("%q leaves the directory", name)
			}
		}
	})
}

func FuzzParseHello(f *testing.F) {
	f.Add("7:9 mark")
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := remote.ParseHello(text); err == nil && !regexp.MustCompile(`^0*([2-9]|[1-9][0-9]+):`).MatchString(string(p.ID)) {
			t.Errorf("accepted %+v", p)
		}
	})
}

func ExampleCall_Line() {
	line, _ := remote.Run("echo", "$(id)", "it's").Line()
	fmt.Print(line)
	// Output: run echo '$(id)' 'it'\''s'
}
