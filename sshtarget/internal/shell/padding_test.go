package shell

import (
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
)

const testMark = "\xffmark"

func TestPaddingIsCutWhereverTheStreamIsSplit(t *testing.T) {
	for _, output := range []string{"", "text", "\xff", "a\xffma\xff\xffmar"} {
		for _, stream := range []string{output, output + testMark + "  "} {
			for i := range len(stream) + 1 {
				for j := i; j <= len(stream); j++ {
					var got strings.Builder
					parts := io.MultiReader(strings.NewReader(stream[:i]), strings.NewReader(stream[i:j]), strings.NewReader(stream[j:]))
					copyUnpadded(&got, parts, testMark)
					NewWithT(t).Expect(got.String()).To(Equal(output), "%q split at %d and %d", stream, i, j)
				}
			}
		}
	}
}

func TestOutputThatLooksLikeTheMarkIsNotHeldForLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, got := NewWithT(t), gbytes.NewBuffer()
		r, w := io.Pipe()
		go copyUnpadded(got, r, testMark)
		g.Expect(io.WriteString(w, "a\xff")).To(Equal(2))
		time.Sleep(2 * maxHold)
		g.Expect(got.Contents()).To(BeEquivalentTo("a\xff"))
		g.Expect(io.WriteString(w, "b"+testMark+" ")).Error().NotTo(HaveOccurred())
		synctest.Wait()
		g.Expect(got.Contents()).To(BeEquivalentTo("a\xffb"))
	})
}
