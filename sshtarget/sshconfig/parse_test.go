package sshconfig

import (
	"testing"

	"github.com/gardenboot/gardenboot/internal/localfile"
)

func FuzzParse(f *testing.F) {
	f.Add([]byte("Host a \"b c\" # d\n\tPort=2\nMatch !host=x exec 'y'\nInclude ~/z\\ w\n=\nUser"))
	f.Add([]byte("Match host\nIdentityFile %h${X}%\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		directives := parse("config", localfile.DecodeText(data))
		s := settings{alias: "a", lines: map[string][]directive{}}
		for _, d := range directives {
			switch how := treatmentOf(d.keyword); {
			case how == ignored, how == unknown, d.fault != nil:
			case how == structure:
				_ = s.match(d)
			default:
				if len(d.args) == 0 {
					t.Fatalf("%s has no value", d.place)
				}
				_ = s.set(d, scope{})
				_, _ = s.expand(d, d.args[0])
				_, _ = s.duration(d.keyword)
			}
		}
	})
}
