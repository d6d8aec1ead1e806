package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/localfile"
	"github.com/gardenboot/gardenboot/internal/scaffold"
)

type initFlags struct {
	provider     string
	set, setFile []string
	fromEnv      bool
}

func (t *tool) initCommand() *cobra.Command {
	var providers []string
	for _, known := range cloud.Known() {
		providers = append(providers, known.Type)
	}
	cmd := &cobra.Command{
		Use:   "init --provider NAME DIR",
		Short: "Write the manifests for a new Shoot into a directory",
		Long: `Write a Shoot with its CloudProfile, Project, credentials and extensions. It overwrites nothing.
A value that you do not give is left as ` + scaffold.BlankPrefix + `<name>, and plan names those that are left.
Other users of this computer can read a command line, so give secrets with --set-file or --from-env.
To list a provider's values, add --provider to --help.`,
		Example: "  gardenboot init --provider openstack --from-env --set zone=nova --set dns-domain=demo.example.com my-shoot",
		Args:    exactly(1),
	}
	f, flags := &initFlags{}, cmd.Flags()
	flags.Var(choice{&f.provider, providers}, "provider", "the cloud")
	_ = cmd.RegisterFlagCompletionFunc("provider", cobra.FixedCompletions(providers, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	flags.StringArrayVar(&f.set, "set", nil, "`name=value` to fill in; may be repeated")
	flags.StringArrayVar(&f.setFile, "set-file", nil, "`name=file` to fill in from a file; - is stdin; may be repeated")
	flags.BoolVar(&f.fromEnv, "from-env", false, "fill in what the variables of the cloud's own tools hold, such as $OS_PASSWORD")
	t.addOutputFlag(cmd)
	cmd.SetHelpFunc(func(cmd *cobra.Command, args []string) {
		cmd.Root().HelpFunc()(cmd, args)
		describeInputs(cmd.OutOrStdout(), f.provider)
	})
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		if f.provider == "" {
			return fmt.Errorf("name the cloud with --provider: one of %s", strings.Join(providers, ", "))
		}
		return t.writeDirectory(f, args[0])
	}
	return cmd
}

func describeInputs(w io.Writer, provider string) {
	if provider == "" {
		return
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nValues for %s:\n", provider)
	for _, input := range scaffold.Inputs(provider) {
		help := input.Help
		if input.Env != "" {
			help += " [$" + input.Env + "]"
		}
		if input.Default != "" {
			help += " (default " + input.Default + ")"
		} else if input.Optional {
			help += " (optional)"
		}
		fmt.Fprintf(table, "  %s\t%s\n", input.Name, help)
	}
	_ = table.Flush() // cobra ignores a failure to print help too
}

func (t *tool) writeDirectory(f *initFlags, path string) error {
	given, err := f.values(t.stdin)
	if err != nil {
		return err
	}
	dir, err := scaffold.Render(f.provider, given)
	if err != nil {
		return err
	}
	if err := dir.Write(path); err != nil {
		return err
	}
	result := struct {
		Files  []string         `json:"files"`
		Blanks []scaffold.Input `json:"blanks"`
	}{Blanks: orEmpty(dir.Blanks)}
	for _, file := range dir.Files {
		result.Files = append(result.Files, file.Name)
	}
	return show(t, result, func(w io.Writer) {
		fmt.Fprintf(w, "Wrote to %s: %s\n", path, strings.Join(result.Files, ", "))
		if len(dir.Blanks) > 0 {
			fmt.Fprintln(w, "Replace these, wherever they stand:")
		}
		for _, blank := range dir.Blanks {
			fmt.Fprintf(w, "  %s%s\t%s\n", scaffold.BlankPrefix, blank.Name, blank.Help)
		}
		fmt.Fprintf(w, "Then run: gardenboot plan -d %s\n", shellWord(path))
	})
}

// values returns what the user has given, by name. A flag wins over a variable.
// Its errors quote no value, since any may be a secret.
func (f *initFlags) values(stdin io.Reader) (map[string]string, error) {
	given := map[string]string{}
	for i, pair := range slices.Concat(f.set, f.setFile) {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return nil, errors.New("--set takes name=value and --set-file takes name=file, but one has no \"=\"")
		}
		if i >= len(f.set) {
			var err error
			if value, err = f.fromFile(name, value, stdin); err != nil {
				return nil, fmt.Errorf("--set-file %.40s: %w", name, err)
			}
		}
		given[name] = value
	}
	inputs, byFlag := scaffold.Inputs(f.provider), maps.Clone(given)
	for _, input := range inputs {
		value := os.Getenv(input.Env)
		overruled := slices.ContainsFunc(inputs, func(other scaffold.Input) bool {
			_, set := byFlag[other.Name]
			return set && (other.Name == input.Name || other.Excludes == input.Name || input.Excludes == other.Name)
		})
		if overruled || !f.fromEnv || value == "" || os.Getenv(input.UnlessEnv) != "" {
			continue
		}
		if input.ManyLines {
			var err error
			if value, err = readValue(value, stdin); err != nil {
				return nil, fmt.Errorf("$%s: %w", input.Env, err)
			}
		}
		given[input.Name] = value
	}
	return given, nil
}

// fromFile reads the value for --set-file. A space at the end of a password's file may be
// a part of the password or a slip, so it refuses to guess.
func (f *initFlags) fromFile(name, path string, stdin io.Reader) (string, error) {
	value, err := readValue(path, stdin)
	oneLine := slices.ContainsFunc(scaffold.Inputs(f.provider), func(input scaffold.Input) bool { return input.Name == name && !input.ManyLines })
	if err == nil && oneLine && (value != strings.TrimSpace(value) || strings.Contains(value, "\n")) {
		return "", errors.New("the file has several lines, or a space at its start or end\nRemove that or, if the value has it, leave the value out and write it into the manifest")
	}
	return value, err
}

// readValue returns a file's text without the line break at its end, which is no part of a password.
func readValue(path string, stdin io.Reader) (string, error) {
	var data []byte
	var err error
	if path == "-" {
		data, err = io.ReadAll(stdin)
	} else {
		data, err = localfile.ReadRaw(path)
	}
	if failed, ok := errors.AsType[*os.PathError](err); ok {
		// Whoever mixes up --set and --set-file has given the secret as the path.
		err = fmt.Errorf("the file cannot be read: %w", failed.Err)
	}
	return strings.TrimRight(string(localfile.DecodeText(data)), "\n"), err
}
