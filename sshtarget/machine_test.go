package sshtarget_test

import (
	"context"
	"io"
	"math/rand/v2"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// home is where the relative paths of the sandbox's login lead.
const home = "/home/gardener"

// inspect runs a script on the host, past SSH, in the login's home.
func inspect(ctx context.Context, host *sandbox.Host, script string, args ...string) string {
	GinkgoHelper()
	out, err := host.Run(ctx, "cd "+home+" || exit\n"+script, args...)
	Expect(err).NotTo(HaveOccurred())
	return out
}

// commandLines returns a function that lists the host's processes.
func commandLines(ctx context.Context, host *sandbox.Host) func() []string {
	return func() []string {
		out := inspect(ctx, host, `for p in /proc/[0-9]*; do tr '\0\n' '  ' <$p/cmdline; echo; done 2>/dev/null`)
		return strings.Split(strings.ReplaceAll(out, " \n", "\n"), "\n")
	}
}

// stagesOn returns a function that lists the host's temporary directories.
func stagesOn(ctx context.Context, host *sandbox.Host) func() string {
	return func() string { return inspect(ctx, host, `find . -name '.gardenboot-*' 2>/dev/null; true`) }
}

// noise returns n bytes that depend only on the seed.
func noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// seeded returns a source of randomness that ginkgo's --seed repeats.
func seeded() *rand.Rand {
	return rand.New(rand.NewPCG(uint64(GinkgoRandomSeed()), 0))
}

// hostileWord joins pieces that shells and utilities give a meaning to.
func hostileWord(r *rand.Rand) string {
	pieces := []string{
		" ", "'", `"`, `\`, `\\`, `\n`, `\047`, "$(touch pwned)", "`id`", "$HOME", "${_newline}", `"$_newline"`, "!", "!!", "\n", "\r", "\t", "-", "--", "-n",
		"*", "?", "[a]", "~", "#", ";", "&", "|", ">", "{a,b}", "%s", "%", "=", ".", "a", "ü", "日本", "\x01", "\x7f", "\xff", "\xf0\x9f", "#calls",
	}
	var word strings.Builder
	for range r.IntN(5) {
		word.WriteString(pieces[r.IntN(len(pieces))])
	}
	return word.String()
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// stalled returns a reader that blocks until the spec has ended.
func stalled() io.Reader {
	r, w := io.Pipe()
	DeferCleanup(w.Close)
	return r
}

// plain hides all of a reader but Read.
func plain(r io.Reader) io.Reader { return struct{ io.Reader }{r} }
