package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/internal/atomicfile"
)

// choice is a flag with a few allowed values.
type choice struct {
	value   *string
	allowed []string
}

func (c choice) String() string { return *c.value }
func (c choice) Type() string   { return strings.Join(c.allowed, "|") }

func (c choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("want one of %s", strings.Join(c.allowed, ", "))
	}
	*c.value = value
	return nil
}

// addChoice adds a flag whose default is the first of allowed.
func addChoice(cmd *cobra.Command, flags *pflag.FlagSet, value *string, name, shorthand, usage string, allowed ...string) {
	*value = allowed[0]
	flags.VarP(choice{value, allowed}, name, shorthand, usage)
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

func (t *tool) addOutputFlag(cmd *cobra.Command, more ...string) {
	addChoice(cmd, cmd.Flags(), &t.output, "output", "o", "output format", append([]string{"text", "json", "yaml"}, more...)...)
}

// show prints value in the chosen format. For people, text writes tab-separated
// columns.
func show[T any](t *tool, value T, text func(w io.Writer)) error {
	var (
		encoded []byte
		err     error
	)
	switch t.output {
	case "json":
		encoded, err = json.MarshalIndent(value, "", "  ")
		encoded = append(encoded, '\n')
	case "yaml":
		encoded, err = yaml.Marshal(value)
	default:
		table := tabwriter.NewWriter(t.stdout, 0, 0, 3, ' ', 0)
		text(table)
		return table.Flush()
	}
	if err == nil {
		_, err = t.stdout.Write(encoded)
	}
	return err
}

// showLines prints items that describe themselves.
func showLines[T fmt.Stringer](t *tool, items []T) error {
	return show(t, orEmpty(items), func(w io.Writer) {
		for _, item := range items {
			fmt.Fprintln(w, item)
		}
	})
}

// orEmpty keeps a list a list in JSON.
func orEmpty[T any](items []T) []T {
	return append([]T{}, items...)
}

// writeSecret writes a private file, or standard output if path is "-".
func (t *tool) writeSecret(path string, data []byte) error {
	if path != "-" {
		return atomicfile.Write(path, data)
	}
	_, err := t.stdout.Write(data)
	return err
}
