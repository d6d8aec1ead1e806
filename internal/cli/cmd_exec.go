package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// remoteCommand adds what ssh and exec share. run gets the MACHINE before "--",
// and the words after it.
func (t *tool) remoteCommand(cmd *cobra.Command, run func(ctx context.Context, machine string, command []string) error) *cobra.Command {
	cmd.Long += "\n\nThe exit code is the remote one, or 255 if gardenboot itself fails."
	cmd.Annotations, cmd.ValidArgsFunction = map[string]string{passesExitCode: "true"}, t.completeMachine
	cmd.Flags().BoolVar(&t.login.sudo, "sudo", false, "act as root")
	t.addLoginFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		var command []string
		if dash := cmd.ArgsLenAtDash(); dash >= 0 {
			args, command = args[:dash], args[dash:]
		}
		if len(args) > 1 {
			return fmt.Errorf("%q is more than one argument: put -- before the command", args)
		}
		return run(cmd.Context(), strings.Join(args, ""), command)
	}
	return cmd
}

func (t *tool) sshCommand() *cobra.Command {
	return t.remoteCommand(&cobra.Command{
		Use:   "ssh [MACHINE] [-- SCRIPT...]",
		Short: "Open a shell on a machine",
		Long:  "Open a shell on a machine. As with ssh, words after -- are joined and run by a shell.",
	}, func(ctx context.Context, machine string, script []string) error {
		return t.onOne(ctx, machine, func(_ *session, conn *sshtarget.Conn) error {
			keyboard, isTerminal := t.keyboard()
			if screen, isFile := t.stdout.(*os.File); len(script) == 0 && isTerminal && isFile {
				return passExit(conn.Interact(ctx, keyboard, screen))
			}
			cmd := conn.Command("sh")
			if len(script) > 0 {
				cmd = conn.Shell(strings.Join(script, " "))
			}
			cmd.Stdin, cmd.Stdout, cmd.Stderr = t.stdin, t.stdout, t.stderr
			return passExit(cmd.Run(ctx))
		})
	})
}

type execFlags struct {
	manyFlags
	stdin bool
	env   []string
}

func (t *tool) execCommand() *cobra.Command {
	var f execFlags
	cmd := t.remoteCommand(&cobra.Command{
		Use:   "exec [MACHINE[,MACHINE...]] -- PROGRAM [ARGUMENT...]",
		Short: "Run a program on one machine or on several",
		Long: `Run a program on one machine or on several. The arguments arrive as they are: no shell reads them.
With several, each line starts with its machine, and the first program that fails gives the code.`,
		Example: `  gardenboot exec --all --sudo -- systemctl is-active containerd
  gardenboot exec --all --sudo --wait-for 'curl -sf localhost:10248/healthz' -- systemctl restart kubelet`,
	}, func(ctx context.Context, machine string, argv []string) error { return t.exec(ctx, f, machine, argv) })
	t.addManyFlags(cmd, &f.manyFlags)
	cmd.Flags().BoolVarP(&f.stdin, "stdin", "i", false, "pass standard input on")
	cmd.Flags().StringArrayVarP(&f.env, "env", "e", nil, "`NAME=value`, or NAME for the value that it has here, which keeps it off every command line")
	return cmd
}

func (t *tool) exec(ctx context.Context, f execFlags, machine string, argv []string) error {
	if len(argv) == 0 {
		return errors.New("name the program after --")
	}
	several := f.several(machine)
	if several && f.stdin {
		return errors.New("--stdin is for one machine, without --all, --serial, --parallel or --wait-for")
	}
	for i, variable := range f.env {
		if strings.Contains(variable, "=") {
			continue
		}
		value, set := os.LookupEnv(variable)
		if !set {
			return fmt.Errorf("--env number %d has no = and names no variable that is set here", i+1)
		}
		f.env[i] += "=" + value
	}
	err := t.onChosen(ctx, f.manyFlags, machine, exitNotRemote, func(ctx context.Context, conn *sshtarget.Conn, out *machineOutput) error {
		cmd := conn.Command(argv[0], argv[1:]...)
		cmd.Env, cmd.Stdout, cmd.Stderr = f.env, out.stdout, out.stderr
		if f.stdin {
			cmd.Stdin = t.stdin
		}
		err := passExit(cmd.Run(ctx))
		if code, exited := errors.AsType[remoteExitError](err); exited || err == nil {
			out.exitCode = new(int(code))
		}
		return err
	})
	if _, exited := errors.AsType[remoteExitError](err); exited && several { // else it is printed as our own failure
		fmt.Fprintln(asText(t.stderr), errs.ForTool(err))
	}
	return err
}

// textIfTerminal filters control characters if w is a terminal, so that one
// machine's output cannot overwrite another's. A pipe gets the bytes unchanged.
func textIfTerminal(w io.Writer) io.Writer {
	if file, ok := w.(*os.File); ok && term.IsTerminal(int(file.Fd())) {
		return asText(w)
	}
	return w
}

// passExit turns the failure of a command, whose output was shown, into its code.
func passExit(err error) error {
	if exit, ok := errors.AsType[*sshtarget.ExitError](err); ok {
		return remoteExitError(exit.Code)
	}
	return err
}
