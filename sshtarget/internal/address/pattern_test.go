package address_test

import (
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/sshtarget/internal/address"
)

var _ = DescribeTable("MatchList",
	func(patterns, name string, want bool) {
		Expect(address.MatchPatterns(strings.Split(patterns, ","), name)).To(Equal(want))
	},
	Entry("a star spans dots", "*.example", "a.b.example", true),
	Entry("a star may be empty", "cp*", "cp", true),
	Entry("a question mark may not", "cp?", "cp", false),
	Entry("brackets are text", "[cp-?]:2222", "[cp-0]:2222", true),
	Entry("a negation wins", "*,!cp-0", "cp-0", false),
	Entry("a negation alone matches nothing", "!cp-0", "cp-1", false),
)

func FuzzMatch(f *testing.F) {
	f.Add("a*b?*c", "aXbbYc")
	printable := regexp.MustCompile(`^[ -~]{0,200}$`)
	f.Fuzz(func(t *testing.T, pattern, name string) {
		if !printable.MatchString(pattern + name) {
			return
		}
		model := regexp.MustCompile("^" + strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(regexp.QuoteMeta(pattern)) + "$")
		if got := address.MatchPattern(pattern, name); got != model.MatchString(name) {
			t.Fatalf("Match(%q, %q) = %t", pattern, name, got)
		}
	})
}
