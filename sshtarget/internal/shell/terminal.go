package shell

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/term"

	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/sshtarget/internal/link"
)

// terminalPoll is how often we check the window's size and whether the session
// has ended. We poll because a library must not take over the process's
// SIGWINCH, and Windows has none.
const terminalPoll = 100 * time.Millisecond

// Interact is sshtarget.Conn.Interact.
func (m Machine) Interact(ctx context.Context, in, out *os.File) (err error) {
	if in == nil || out == nil || !term.IsTerminal(int(in.Fd())) {
		return fmt.Errorf("the input is not a terminal: run a command with %w instead", errs.GoOrTool("Cmd.Stdin", "exec --stdin"))
	}
	ctx, end := m.Begin(ctx)
	defer end()
	s, err := m.Session(ctx)
	if err != nil {
		return err
	}
	defer s.Release()
	size := sizeOfTerminal(in, out)
	if _, err := link.Interruptible(ctx, func() (struct{}, error) { return struct{}{}, m.startShell(s, size) }); err != nil {
		return err
	}

	cooked, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return fmt.Errorf("make the terminal raw: %w", err)
	}
	defer func() { err = errors.Join(err, term.Restore(int(in.Fd()), cooked)) }()

	local := &terminal{in: in, out: out}
	local.life, local.end = context.WithCancel(context.Background())
	defer local.detach()
	go func() { _ = feed(s, local) }() // a terminal that is gone fails the output too
	go local.followSize(s, size)

	screen, _ := newSinks(out, nil, make(chan error, 1))
	defer screen.detach()
	_, err = link.Interruptible(ctx, func() (struct{}, error) {
		if _, err := io.Copy(screen, s); err != nil {
			return struct{}{}, cmp.Or(s.Link.Check(), fmt.Errorf("write to the terminal: %w", err))
		}
		return struct{}{}, s.Wait()
	})
	return err
}

// windowSize has its fields in the order of the SSH requests pty-req and
// window-change.
type windowSize struct{ Columns, Rows, Width, Height uint32 }

func sizeOfTerminal(files ...*os.File) windowSize {
	for _, file := range files { // Windows tells it for the output only
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 {
			return windowSize{Columns: uint32(columns), Rows: uint32(rows)} //nolint:gosec // 16 bits at their source
		}
	}
	return windowSize{Columns: 80, Rows: 24}
}

func (m Machine) startShell(s *link.Session, size windowSize) error {
	const noModes = "\x00"
	if err := s.Request("pty-req", slices.Concat(link.String(cmp.Or(os.Getenv("TERM"), "xterm")), ssh.Marshal(size), link.String(noModes))); err != nil {
		return err
	}
	if m.Sudo {
		return s.Exec(`exec sh -c '[ "$(id -u)" = 0 ] || exec sudo -i; exec "$SHELL" -l'`)
	}
	return s.Request("shell", nil)
}

// terminal is the user's terminal. We must not touch it after the session has
// ended.
type terminal struct {
	in, out *os.File
	inUse   sync.RWMutex
	life    context.Context
	end     context.CancelFunc
}

func (t *terminal) isDetached() bool { return t.life.Err() != nil }

// use calls do unless the terminal is detached.
func (t *terminal) use(do func()) {
	t.inUse.RLock()
	defer t.inUse.RUnlock()
	if !t.isDetached() {
		do()
	}
}

// detach returns when the terminal is no longer used.
func (t *terminal) detach() {
	t.end()
	t.inUse.Lock()
	defer t.inUse.Unlock()
}

// followSize tells the server whenever the terminal's size changes.
func (t *terminal) followSize(s *link.Session, sent windowSize) {
	for size := sent; !t.isDetached(); {
		t.use(func() { size = sizeOfTerminal(t.in, t.out) })
		if size != sent {
			sent = size
			_, _ = s.SendRequest("window-change", false, ssh.Marshal(size)) // the output shows a lost link
		}
		select {
		case <-t.life.Done():
		case <-time.After(terminalPoll):
		}
	}
}

// Read reads only when there is input, so that no read is left behind to swallow
// the first key after the session.
func (t *terminal) Read(p []byte) (int, error) {
	for {
		ready := false
		t.use(func() { ready = hasInput(t.in, terminalPoll) })
		if t.isDetached() {
			return 0, io.EOF
		} else if ready {
			return t.in.Read(p)
		}
	}
}
