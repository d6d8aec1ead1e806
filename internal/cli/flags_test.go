package cli

import (
	"fmt"
	"os"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// describeCommand returns a line for cmd and for each flag that it declares, and
// then those of its subcommands.
func describeCommand(cmd *cobra.Command) []string {
	lines := []string{cmd.CommandPath()}
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		line := cmd.CommandPath() + " --" + f.Name
		if f.Shorthand != "" {
			line += " -" + f.Shorthand
		}
		line += fmt.Sprintf(" %s %q", f.Value.Type(), f.DefValue)
		if cmd.PersistentFlags().Lookup(f.Name) != nil {
			line += " inherited"
		}
		lines = append(lines, line)
	})
	for _, child := range cmd.Commands() {
		lines = append(lines, describeCommand(child)...)
	}
	return lines
}

var _ = It("has the commands and flags that scripts rely on", func() {
	data, err := os.ReadFile("testdata/flags.txt")
	Expect(err).NotTo(HaveOccurred())
	var promised []string
	for line := range strings.Lines(string(data)) {
		if !strings.HasPrefix(line, "#") {
			promised = append(promised, strings.TrimSpace(line))
		}
	}
	Expect(describeCommand((&tool{lookupURLs: ipify()}).rootCommand())).To(ConsistOf(promised))
})
