package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// variableFlag is a flag that can come from the environment. Its variable is ignored if
// the flag itself, or any of yieldsTo, is on the command line.
type variableFlag struct {
	name     string
	yieldsTo []string
}

// variableFlags are those that choose the cluster, the key and the route. No flag that
// lifts a safeguard is among them, because an exported variable is easily forgotten.
func variableFlags() []variableFlag {
	var (
		// Otherwise "reboot --all --inventory FILE" would also take the variable's Worker.
		machines = []string{"namespace", "config-dir", "inventory"}
		bastion  = []string{"bastion-ingress-cidr", "no-bastion", "internal"}
		proxy    = []string{"proxy", "proxy-command"}
	)
	return []variableFlag{
		{"kubeconfig", nil}, {"context", []string{"kubeconfig"}},
		{"namespace", machines}, {"config-dir", machines}, {"inventory", machines},
		{"ssh-key", nil}, {"ssh-agent", nil}, {"ssh-user", nil}, {"known-hosts", nil},
		{"bastion-ingress-cidr", bastion}, {"no-bastion", bastion}, {"internal", bastion}, {"public-ip-url", nil},
		{"jump", nil}, {"proxy", proxy}, {"proxy-command", proxy},
	}
}

func (v variableFlag) variable() string {
	return "GARDENBOOT_" + strings.ToUpper(strings.ReplaceAll(v.name, "-", "_"))
}

// applyVariables sets the command's flags from the environment. They do not count as
// changed, so a command line that we print does not repeat them.
func (t *tool) applyVariables(flags *pflag.FlagSet) error {
	for _, v := range variableFlags() {
		flag, text := flags.Lookup(v.name), os.Getenv(v.variable())
		if flag == nil || text == "" || flag.Changed || slices.ContainsFunc(v.yieldsTo, flags.Changed) {
			continue
		}
		// A CI system may put a file's content where we want its path. Later errors would quote it.
		if strings.Contains(text, "\n") || strings.Contains(text, "PRIVATE KEY") {
			return fmt.Errorf("$%s holds a key or several lines: it takes the same as --%s", v.variable(), v.name)
		}
		values := []string{text}
		if v.name == "ssh-key" {
			values = filepath.SplitList(text)
		}
		for _, value := range values {
			if err := flag.Value.Set(value); err != nil {
				return fmt.Errorf("$%s: %w", v.variable(), err)
			}
		}
	}
	if route := t.login.route; route.proxy != "" && route.command != "" && !flags.Changed("proxy") {
		return errors.New("both $GARDENBOOT_PROXY and $GARDENBOOT_PROXY_COMMAND are set: unset one")
	}
	return nil
}
