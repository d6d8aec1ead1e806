package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/bootstrap/health"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/safetext"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// upFlags are those that up and plan share.
type upFlags struct {
	kubeconfigOutput, initBinary     string
	before, skipChecks               []string
	update, skipMigration, retryInit bool
	healthTimeout                    time.Duration
	force, initRunsGardenadm         bool
}

func (t *tool) addUpFlags(cmd *cobra.Command) *upFlags {
	t.addLoginFlags(cmd)
	f, flags := &upFlags{}, cmd.Flags()
	flags.StringVar(&f.kubeconfigOutput, "kubeconfig-output", "", "file for the new cluster's kubeconfig, replaced only once init has succeeded; - is stdout")
	flags.StringArrayVar(&f.before, "before-init", nil, "shell `script` to run as root before init, such as one that installs gardenadm; may be repeated")
	flags.StringVar(&f.initBinary, "init-binary", "", "local `file` to upload as the init program, such as your own build of gardenadm")
	flags.StringSliceVar(&f.skipChecks, "skip-check", nil, "`name` of a check to leave out, such as node if init makes none; may be repeated")
	flags.DurationVar(&f.healthTimeout, "health-timeout", 5*time.Minute, "how long to wait after init for the API server and the first Node")
	flags.BoolVar(&f.update, "update", false, "change an existing Worker or Infrastructure, which can replace machines")
	flags.BoolVar(&f.force, "force-running-cluster", false, "with --update, replace machines although a cluster may run on them")
	flags.BoolVar(&f.initRunsGardenadm, "init-runs-gardenadm", false, "the init command is a script that runs gardenadm init")
	flags.BoolVar(&f.skipMigration, "skip-migration", false, "leave the machines in the bootstrap cluster's care")
	flags.BoolVar(&f.retryInit, "retry-init", false, "start init again if it has failed")
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
			return fmt.Errorf("unexpected argument %q: the directory follows -d, and an init command follows --", args[0])
		}
		return nil
	}
	return f
}

// handoverConfig applies those flags that need no cluster.
func (t *tool) handoverConfig(dir Directory, f *upFlags, initCommand []string) (handover.Config, error) {
	c := dir.Config
	if err := t.chooseMachines(&c.Bootstrap); err != nil {
		return c, err
	}
	c.Bootstrap.Update, c.SkipMigration = f.update, f.skipMigration
	c.Bootstrap.Force, c.Init.RunsGardenadm = f.force, f.initRunsGardenadm
	c.Init.Command, c.Init.Retry, c.Init.Output = initCommand, f.retryInit, asText(t.aboveProgress())
	c.Init.Binary, c.Init.SkipChecks = f.initBinary, f.skipChecks
	c.HealthTimeout = f.healthTimeout
	if f.kubeconfigOutput != "-" {
		c.KubeconfigFile = f.kubeconfigOutput
	}
	for i, script := range f.before {
		c.Init.Before = append(c.Init.Before, handover.Task{
			Name: fmt.Sprint("Run script ", i+1),
			Run: func(ctx context.Context, root *sshtarget.Conn) error {
				cmd, lines := root.Shell(script), sshtarget.NewPrefixer(c.Init.Output)
				stdout, stderr := lines.Writer(root.Name()), lines.Writer(root.Name())
				cmd.Stdout, cmd.Stderr = stdout, stderr
				return errors.Join(cmd.Run(ctx), stdout.Close(), stderr.Close())
			},
		})
	}
	return c, nil
}

func (t *tool) upCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "up -d DIR [-- INIT COMMAND...]",
		Short: "Take a directory of manifests to a running control plane",
		Long: `Deploy the manifests, log in to the machines, hand them over to the cluster that init founds
on the first, fetch its kubeconfig, and wait for its API server and first Node. After any interruption,
run it again: it goes on with the same machine, and init runs once. The default init command is
/opt/bin/gardenadm init -d ` + handover.ManifestsDir + ".",
		Example: "  gardenboot up -d manifests --kubeconfig-output admin.conf",
	}
	f := t.addUpFlags(cmd)
	t.addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return t.up(cmd.Context(), cmd.Flags(), f, args) }
	return withTimeout(cmd, "how long the whole run may take; after it, init goes on and a rerun continues (default: each step has its own limit)")
}

func (t *tool) up(ctx context.Context, flags *pflag.FlagSet, f *upFlags, initCommand []string) error {
	if f.kubeconfigOutput == "-" && t.output != "text" {
		return errors.New("--kubeconfig-output - and --output both want standard output: leave one out")
	}
	dir, err := t.loadDirectory(ctx)
	if err != nil {
		return err
	}
	c, err := t.handoverConfig(dir, f, initCommand)
	if err != nil {
		return err
	}
	if flags.Changed("log-level") {
		c.Init.LogLevel = t.logLevel
	}
	cluster, err := t.bootstrapConfig(ctx)
	if err != nil {
		return err
	}
	if c.Bootstrap.Client, err = t.newClient(cluster); err != nil {
		return err
	}
	if err := t.applyLogin(ctx, &c.Bootstrap); err != nil {
		return err
	}
	c.Bootstrap.Observer = t.observer()
	result, err := dir.Run(ctx, c, cluster)
	if err != nil {
		t.mentionKeptBastion(ctx, c.Bootstrap)
		t.nextCommands = "To find the cause: gardenboot diagnose " + loginArguments(flags, c.Bootstrap.Worker.Namespace) + "\n"
		return err
	}
	closeErr := t.disconnect(ctx, c.Bootstrap, result.Connector)
	t.mentionKeptBastion(ctx, c.Bootstrap)
	if f.kubeconfigOutput == "-" {
		_, err := t.stdout.Write(result.Kubeconfig)
		return errors.Join(err, closeErr)
	}
	summary := struct {
		Namespace  string `json:"namespace"`
		Machine    string `json:"machine"`
		Kubeconfig string `json:"kubeconfigFile,omitempty"`
	}{c.Bootstrap.Worker.Namespace, result.Machine.Name, c.KubeconfigFile}
	return errors.Join(closeErr, show(t, summary, func(w io.Writer) {
		if result.Health.Machines[0].APIServer != health.Ready {
			fmt.Fprintf(w, "Init has succeeded on %s. Whether a cluster runs there was not checked.\n", summary.Machine)
			return
		}
		for _, node := range result.Health.Nodes {
			if !node.Ready {
				fmt.Fprintf(w, "Node %s is not ready yet: %s\n", node.Name, node.Reason)
			}
		}
		fmt.Fprintf(w, "The control plane runs on %s. To reach it from here:\n  gardenboot forward %s --kubeconfig-output tunnel.conf\n",
			summary.Machine, loginArguments(flags, summary.Namespace))
	}))
}

// disconnect shows and waits for the Bastion's removal, also after Ctrl-C.
func (t *tool) disconnect(ctx context.Context, c bootstrap.Config, conn *bootstrap.Connector) error {
	ctx = context.WithoutCancel(ctx)
	if c.Bastion == nil || c.Bastion.Keep || keptBastion(ctx, c).Kept {
		return conn.Close(ctx)
	}
	g := flow.New("clean-up")
	g.Add(flow.Task{Name: "Remove Bastion", Run: conn.Close})
	return t.runFlow(ctx, g)
}

// mentionKeptBastion tells the user of a Bastion that stays although they have
// not asked this command to keep it, since it costs money.
func (t *tool) mentionKeptBastion(ctx context.Context, c bootstrap.Config) {
	if c.Bastion == nil {
		return
	}
	switch kept, namespace := keptBastion(ctx, c), c.Worker.Namespace; {
	case kept.Irreplaceable:
		t.notify(fmt.Sprintf("The Bastion stays, because on %s no other can be made once init has run. Its VM costs money, and admits SSH from %v.", kept.Type, kept.Ingress))
		t.notify("A retry, diagnose, export and forward need it. When you are done, and before you delete the bootstrap cluster: " + removalCommand(kept))
	case kept.Kept && !c.Bastion.Keep:
		t.notify("The Bastion stays for the next command. To remove it: gardenboot down -n " + namespace)
	}
}

// keptBastion returns the Bastion that is marked to stay, or the zero Info.
func keptBastion(ctx context.Context, c bootstrap.Config) bastion.Info {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	bastions, _ := bastion.List(ctx, c.Client, c.Worker.Namespace) // the run's own error matters more
	if i := slices.IndexFunc(bastions, func(b bastion.Info) bool { return b.Kept }); i >= 0 {
		return bastions[i]
	}
	return bastion.Info{}
}

// loginArguments returns those of up's flags that any command needs to reach the same
// machines, as words for a shell.
func loginArguments(flags *pflag.FlagSet, namespace string) string {
	return strings.Join(append([]string{"-n", namespace}, flagWords(flags,
		"kubeconfig", "context", "inventory", "allow-managed", "bastion-ingress-cidr", "public-ip-url", "no-bastion", "internal",
		"ssh-key", "ssh-agent", "ssh-user", "known-hosts", "jump", "proxy", "proxy-command",
	)...), " ")
}

// flagWords returns those of the named flags that are on the command line, as words for a shell.
func flagWords(flags *pflag.FlagSet, names ...string) (words []string) {
	for _, name := range names {
		if !flags.Changed(name) {
			continue
		}
		value := flags.Lookup(name).Value
		values := []string{value.String()}
		if list, ok := value.(pflag.SliceValue); ok {
			values = list.GetSlice()
		} else if name == "proxy" {
			values[0] = withoutPassword(values[0])
		}
		for _, text := range values {
			if value.Type() != "bool" {
				words = append(words, "--"+name, shellWord(text))
			} else if text == "true" {
				words = append(words, "--"+name)
			}
		}
	}
	return words
}

var plainWord = regexp.MustCompile(`^[\w./:@,=+-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return safetext.ShellWord(text)
}
