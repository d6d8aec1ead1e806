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

	"github.com/gardenboot/gardenboot/internal/localfile"
	"github.com/gardenboot/gardenboot/internal/safetext"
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

// addFailureOutput gives --output to each command that has no result to format.
func (t *tool) addFailureOutput(cmd *cobra.Command) {
	if cmd.Flags().Lookup("output") == nil && !cmd.HasSubCommands() {
		addChoice(cmd, cmd.Flags(), &t.output, "output", "o", "format of a failure", "text", "json", "yaml")
	}
	for _, child := range cmd.Commands() {
		t.addFailureOutput(child)
	}
}

// outputIn returns the value of --output in args. It is needed because cobra stops
// at a wrong flag, and may not have reached --output.
func outputIn(args []string) string {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.SetOutput(io.Discard)
	output := flags.StringP("output", "o", "", "")
	_ = flags.Parse(args) // cobra has said what is wrong with them
	return *output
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
		encoded = append(safetext.JSON(encoded), '\n')
	case "yaml":
		encoded, err = yaml.Marshal(value)
	default:
		var lines strings.Builder
		table := tabwriter.NewWriter(&lines, 0, 0, 3, ' ', 0)
		text(table)
		err = table.Flush()
		encoded = []byte(safetext.Text(lines.String()))
	}
	t.shown = true
	if err == nil {
		_, err = t.stdout.Write(encoded)
	}
	return err
}

// showNext is show for one of a stream of values.
func showNext[T any](t *tool, value T, text func(w io.Writer)) error {
	if t.output == "yaml" {
		fmt.Fprintln(t.stdout, "---")
	}
	return show(t, value, text)
}

// rewriter changes each write on its way to w.
type rewriter struct {
	w      io.Writer
	change func(string) string
}

func (r rewriter) Write(p []byte) (int, error) {
	if _, err := io.WriteString(r.w, r.change(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// asText filters control characters, so that text from a machine or a cluster cannot
// send escape sequences to the terminal. Each write must hold whole characters.
func asText(w io.Writer) io.Writer { return rewriter{w, safetext.Text} }

// showLines prints items that describe themselves.
func showLines[T fmt.Stringer](t *tool, items []T) error {
	return show(t, orEmpty(items), func(w io.Writer) {
		for _, item := range items {
			fmt.Fprintln(w, item)
		}
	})
}

// orEmpty turns a nil slice into an empty one, so that JSON has [] and not null.
func orEmpty[T any](items []T) []T {
	return append([]T{}, items...)
}

// writeSecret writes a private file, or standard output if path is "-".
func (t *tool) writeSecret(path string, data []byte) error {
	if path != "-" {
		return localfile.Replace(path, data)
	}
	_, err := t.stdout.Write(data)
	return err
}
