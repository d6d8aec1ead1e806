package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/safetext"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	exitFailure     = 1
	exitInterrupted = 130
	// exitNotRemote sets our own failure apart from a remote command's, as in ssh.
	exitNotRemote = 255

	// passesExitCode marks the commands that exit with the remote code.
	passesExitCode = "passes-exit-code"
)

// tool is one run of the program. It holds what tests replace, and the flags
// that several commands share.
type tool struct {
	stdin          io.Reader
	stdout, stderr io.Writer
	newClient      func(*rest.Config) (client.Client, error)
	via            sshtarget.Dialer // nil: the network
	lookupURLs     []string
	loadShoot      ShootLoader // nil: this is not the full tool

	cluster clusterFlags
	login   loginFlags
	output  string

	logLevel, logFormat string
	loginTimeout        time.Duration // zero: the library's
	deletes             bool          // the command takes no namespace that the user has not named

	shown        bool   // standard output has a result, so a failure must not add a second
	nextCommands string // lines to print after a failure
}

// remoteExitError is an exit code to pass on, whose cause has been shown.
type remoteExitError int

func (e remoteExitError) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func (t *tool) execute(ctx context.Context, args []string) int {
	defer t.login.route.close()
	root := t.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	if code, ok := errors.AsType[remoteExitError](err); ok {
		return int(code)
	} else if err == nil {
		return 0
	}
	f := failure{Error: errs.ForTool(err), ExitCode: exitFailure}
	switch {
	case ctx.Err() != nil:
		f.ExitCode = exitInterrupted
	case cmd.Annotations[passesExitCode] != "":
		f.ExitCode = exitNotRemote
	}
	if ctx.Err() == nil {
		f.Advice = flagAdvice(err) + t.nextCommands
	}
	fmt.Fprint(asText(t.stderr), safetext.Fold(cmd.CommandPath()+": "+f.Error+"\n"+f.Advice))
	if !cmd.Flags().Changed("output") {
		t.output = outputIn(args)
	}
	if (t.output == "json" || t.output == "yaml") && !t.shown {
		f.Advice = strings.TrimSpace(f.Advice)
		_ = show(t, f, nil) // standard error has it too
	}
	return f.ExitCode
}

// failure is what --output prints in place of a result.
type failure struct {
	Error    string `json:"error"`
	Advice   string `json:"advice,omitempty"`
	ExitCode int    `json:"exitCode"`
}

// flagAdvice names the flag that cures err, on a line of its own. Advice that is part
// of a sentence is worded where the error is made, with errs.GoOrTool.
func flagAdvice(err error) string {
	_, unreachable := errors.AsType[net.Error](err)
	switch {
	case errors.Is(err, handover.ErrInitFailed):
		return "To start init again, add --retry-init\n"
	case errors.Is(err, handover.ErrCheckFailed):
		return "To leave a check out, add --skip-check NAME\n"
	case errors.Is(err, handover.ErrClusterOwnsMachines):
		return "Delete the machines through that cluster or, to pull them from under it, add --force-running-cluster\n"
	case errors.Is(err, bootstrap.ErrWorkerDiffers), errors.Is(err, handover.ErrInfrastructureDiffers):
		return "To change it, add --update\n"
	case errors.Is(err, bootstrap.ErrManagedCluster) && !unreachable:
		return "If this is the right cluster, add --allow-managed\n"
	case errors.Is(err, bootstrap.ErrNeedsBastion):
		return "Leave --no-bastion out or, if the internal addresses can be reached from here, add --internal\n"
	case errors.Is(err, sshtarget.ErrRemotePermission):
		return "To act as root, add --sudo\n"
	default:
		return ""
	}
}

func (t *tool) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "gardenboot",
		Short: "Bring up control plane machines through Gardener's extensions, and reach them",
		Long: `gardenboot brings up control plane machines through Gardener's extensions, and reaches them.

The Worker is the one in --config-dir, in the namespace, or else the only one in the cluster.
A MACHINE is a name from "gardenboot status", or a unique part of one; without one, it is the
machine that init ran on, or else the first.

A flag that chooses the cluster, the key or the route can come from a variable, such as
GARDENBOOT_NAMESPACE or GARDENBOOT_SSH_KEY.`,
		Version:       t.build().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			cmd.SetContext(logr.NewContext(cmd.Context(), t.logger()))
			return t.applyVariables(cmd.Flags())
		},
	}
	root.SetIn(t.stdin)
	root.SetOut(t.stdout)
	root.SetErr(t.stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		if cmd.Annotations[passesExitCode] != "" {
			err = fmt.Errorf("%w (a remote command and its flags follow --)", err)
		}
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.Flags().Bool("version", false, "print the version") // cobra's own would take -v
	t.cluster.register(root)
	addChoice(root, root.PersistentFlags(), &t.logLevel, "log-level", "", "least severity to log", "error", "info", "debug")
	addChoice(root, root.PersistentFlags(), &t.logFormat, "log-format", "", "format of logs and progress", "text", "json")

	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Life cycle:", []*cobra.Command{t.initCommand(), t.upCommand(), t.planCommand(), t.statusCommand(), t.healthCommand(), t.diagnoseCommand(), t.kubeconfigCommand(), t.exportCommand(), t.downCommand(), t.bastionsCommand()}},
		{"On the machines:", []*cobra.Command{t.sshCommand(), t.execCommand(), t.copyCommand(), t.rebootCommand(), t.logsCommand(), t.forwardCommand(), t.sshConfigCommand()}},
		{"In the new cluster:", []*cobra.Command{t.inventoryCommand(), t.nodeCommand(), t.csrCommand(), t.gardenletCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(t.versionCommand())
	t.addFailureOutput(root)
	return root
}

// parent returns a command that only holds others, and refuses an unknown one.
func parent(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(children...)
	return cmd
}

// exactly is cobra.ExactArgs with an error that says which are wanted.
func exactly(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) != n {
			return fmt.Errorf("wrong number of arguments; usage: %s", cmd.UseLine())
		}
		return nil
	}
}

// Main runs the tool on this process's arguments, streams and signals, and
// returns its exit code. Without loadShoot it takes only a directory with a Worker.
func Main(loadShoot ShootLoader) int {
	// Both would log what our errors already say.
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())

	// The first signal starts the clean-up, and the second ends the process.
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // else we run under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, func() {
		stop()
		signal.Ignore(syscall.SIGHUP) // a terminal that closes sends two
	})
	// If our output is piped into a program that exits, SIGPIPE must not kill us before
	// the clean-up.
	signal.Ignore(syscall.SIGPIPE)

	t := &tool{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr,
		newClient:  newClient,
		lookupURLs: ipify(),
		loadShoot:  loadShoot,
	}
	return t.execute(ctx, os.Args[1:])
}
