package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/sshtarget"
)

// maxKeptOutput is how much of each of a machine's streams goes into a JSON result.
const maxKeptOutput = 1 << 20

// rollReport shows the work on several machines. For people, their lines are merged as
// they come. With --output they are kept, and become part of each machine's result.
type rollReport struct {
	t              *tool
	stdout, stderr *sshtarget.Prefixer
	results        []bootstrap.MachineResult

	mu      sync.Mutex
	outputs map[string]*machineOutput
}

// machineOutput is what the work on one machine prints.
type machineOutput struct {
	stdout, stderr io.Writer
	exitCode       *int // nil: no program has run to its end

	flush            func() error // writes a last line that lacks its newline
	keptOut, keptErr keptOutput
}

// machineResult is a bootstrap.MachineResult with the names that it has in JSON.
type machineResult struct {
	Machine   string            `json:"machine"`
	Outcome   bootstrap.Outcome `json:"outcome"`
	ExitCode  *int              `json:"exitCode,omitempty"`
	Stdout    string            `json:"stdout,omitempty"`
	Stderr    string            `json:"stderr,omitempty"`
	Truncated bool              `json:"truncated,omitempty"`
	Error     string            `json:"error,omitempty"`
}

func (t *tool) newRollReport() *rollReport {
	return &rollReport{
		t: t, outputs: map[string]*machineOutput{},
		stdout: sshtarget.NewPrefixer(textIfTerminal(t.stdout)), stderr: sshtarget.NewPrefixer(textIfTerminal(t.stderr)),
	}
}

func (r *rollReport) outputOf(machine string) *machineOutput {
	if r.t.output == "text" {
		stdout, stderr := r.stdout.Writer(machine), r.stderr.Writer(machine)
		return &machineOutput{stdout: stdout, stderr: stderr, flush: func() error { return errors.Join(stdout.Close(), stderr.Close()) }}
	}
	out := &machineOutput{flush: func() error { return nil }}
	out.stdout, out.stderr = &out.keptOut, &out.keptErr
	r.mu.Lock()
	defer r.mu.Unlock()
	r.outputs[machine] = out
	return out
}

// finish prints the results, and returns err. For people it prints them only if asTable
// is set, since the error names each machine that has not succeeded.
func (r *rollReport) finish(ctx context.Context, err error, failureCode int, asTable bool) error {
	if len(r.results) == 0 || r.t.output == "text" && !asTable {
		return err
	}
	document := struct {
		Machines []machineResult `json:"machines"`
		Error    string          `json:"error,omitempty"`
		ExitCode int             `json:"exitCode"`
	}{}
	for _, result := range r.results {
		document.Machines = append(document.Machines, r.describe(result))
	}
	if err != nil {
		document.Error, document.ExitCode = errs.ForTool(err), failureCode
		if code, exited := errors.AsType[remoteExitError](err); exited {
			document.ExitCode = int(code)
		} else if ctx.Err() != nil {
			document.ExitCode = exitInterrupted
		}
	}
	return errors.Join(err, show(r.t, document, func(w io.Writer) {
		fmt.Fprintln(w, "MACHINE\tOUTCOME")
		for _, m := range document.Machines {
			fmt.Fprintf(w, "%s\t%s\n", m.Machine, m.Outcome)
		}
	}))
}

func (r *rollReport) describe(result bootstrap.MachineResult) machineResult {
	m := machineResult{Machine: result.Machine, Outcome: result.Outcome}
	if result.Err != nil {
		m.Error = errs.ForTool(result.Err)
	}
	if out := r.outputs[result.Machine]; out != nil {
		var cutOut, cutErr bool
		m.Stdout, cutOut = out.keptOut.text()
		m.Stderr, cutErr = out.keptErr.text()
		m.ExitCode, m.Truncated = out.exitCode, cutOut || cutErr
	}
	return m
}

// keptOutput keeps the first maxKeptOutput bytes of a stream. It has a lock because a
// cancelled command may still be writing when we read it.
type keptOutput struct {
	mu        sync.Mutex
	data      []byte
	truncated bool
}

func (k *keptOutput) Write(p []byte) (int, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	room := maxKeptOutput - len(k.data)
	k.data, k.truncated = append(k.data, p[:min(len(p), room)]...), k.truncated || len(p) > room
	return len(p), nil
}

func (k *keptOutput) text() (_ string, truncated bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return string(k.data), k.truncated
}
