package sshtarget

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/term"
)

// terminalPoll is how often the window's size and the session's end are looked
// at. A library must not take over the process's SIGWINCH, and Windows has none.
const terminalPoll = 100 * time.Millisecond

// Interact gives the user at the terminal in and out a login shell on the
// machine, or root's on [Conn.Sudo], and returns when it ends. The remote
// terminal has the type in $TERM and follows the size of the local one, which is
// raw meanwhile and restored however Interact ends. The shell's failure is an
// [*ExitError]. The end of ctx hangs up the remote terminal.
func (c *Conn) Interact(ctx context.Context, in, out *os.File) error {
	if err := c.interact(ctx, in, out); err != nil {
		return fmt.Errorf("interactive shell on %s: %w", c.Name(), err)
	}
	return nil
}

func (c *Conn) interact(ctx context.Context, in, out *os.File) (err error) {
	if in == nil || out == nil || !term.IsTerminal(int(in.Fd())) {
		return errors.New("the input is not a terminal: run a command with Cmd.Stdin instead")
	}
	ctx, end, err := c.begin(ctx)
	if err != nil {
		return err
	}
	defer end()
	s, err := c.session(ctx)
	if err != nil {
		return err
	}
	defer s.release()
	size := sizeOfTerminal(in, out)
	if _, err := inBackground(ctx, func() (struct{}, error) { return struct{}{}, c.startShell(s, size) }); err != nil {
		return err
	}

	cooked, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return fmt.Errorf("make the terminal raw: %w", err)
	}
	defer func() { err = errors.Join(err, term.Restore(int(in.Fd()), cooked)) }()

	keys := &keyboard{file: in}
	defer keys.detach()
	go func() { _ = feed(s, keys) }() // a terminal that is gone fails the output too
	defer followSize(ctx, s, size, in, out)()

	screen, _ := newSinks(out, nil, make(chan error, 1))
	defer screen.detach()
	_, err = inBackground(ctx, func() (struct{}, error) {
		if _, err := io.Copy(screen, s); err != nil {
			return struct{}{}, cmp.Or(s.link.intact(), fmt.Errorf("write to the terminal: %w", err))
		}
		return struct{}{}, s.result()
	})
	return err
}

// windowSize is in the order of the protocol's messages.
type windowSize struct{ Columns, Rows, Width, Height uint32 }

func sizeOfTerminal(files ...*os.File) windowSize {
	for _, file := range files { // Windows tells it for the output only
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 {
			return windowSize{Columns: uint32(columns), Rows: uint32(rows)} //nolint:gosec // 16 bits at their source
		}
	}
	return windowSize{Columns: 80, Rows: 24}
}

func (c *Conn) startShell(s *session, size windowSize) error {
	const noModes = "\x00"
	if err := s.request("pty-req", slices.Concat(sshString(cmp.Or(os.Getenv("TERM"), "xterm")), ssh.Marshal(size), sshString(noModes))); err != nil {
		return err
	}
	if c.sudo {
		return s.request("exec", sshString(`exec sh -c '[ "$(id -u)" = 0 ] || exec sudo -i; exec "$SHELL" -l'`))
	}
	return s.request("shell", nil)
}

// followSize passes changes of the size on. stop returns when the files are no
// longer looked at; it does not wait for a request that a silent link holds up.
func followSize(ctx context.Context, s *session, size windowSize, files ...*os.File) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var looking sync.Mutex
	look := func() (windowSize, bool) {
		looking.Lock()
		defer looking.Unlock()
		if ctx.Err() != nil {
			return windowSize{}, false
		}
		return sizeOfTerminal(files...), true
	}
	go func() {
		ticker := time.NewTicker(terminalPoll)
		defer ticker.Stop()
		for {
			select {
			case <-ctx.Done():
				return
			case <-ticker.C:
			}
			if now, ok := look(); ok && now != size {
				size = now
				_, _ = s.SendRequest("window-change", false, ssh.Marshal(size)) // the output shows a lost link
			}
		}
	}()
	return func() {
		looking.Lock()
		defer looking.Unlock()
		cancel()
	}
}

// keyboard reads a terminal only when there is input, so that no read is left
// behind to swallow the first key after the session.
type keyboard struct {
	file     *os.File
	detached atomic.Bool
	polling  sync.Mutex
}

func (k *keyboard) Read(p []byte) (int, error) {
	for {
		k.polling.Lock()
		ready := !k.detached.Load() && hasInput(k.file, terminalPoll)
		k.polling.Unlock()
		if k.detached.Load() {
			return 0, io.EOF
		} else if ready {
			return k.file.Read(p)
		}
	}
}

// detach returns when the terminal is no longer looked at.
func (k *keyboard) detach() {
	k.detached.Store(true)
	k.polling.Lock()
	defer k.polling.Unlock()
}
