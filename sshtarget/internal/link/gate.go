package link

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/gardenboot/gardenboot/sshtarget/internal/hostkey"
)

var errSameServer = errors.New("the same server")

// gatePoll is how often a login looks whether it is its turn. Logins rarely overlap.
const gatePoll = 10 * time.Millisecond

// loginGate lets one login of a dial offer its keys at a time. A machine's
// addresses often lead to the same sshd, which penalises each refused login.
type loginGate struct {
	mu       sync.Mutex
	current  *login // the one that is offering its keys, or nil
	entered  time.Time
	refusals map[string]refusedLogin // the last one of each address
}

type refusedLogin struct {
	hostKey ssh.PublicKey
	at      time.Time
}

// enter waits until lg may offer its keys. It fails if the server with that host
// key has refused them at another address after since.
func (g *loginGate) enter(ctx context.Context, lg *login, hostKey ssh.PublicKey, since time.Time) error {
	for {
		if entered, err := g.tryEnter(lg, hostKey, since); entered || err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(gatePoll):
		}
	}
}

func (g *loginGate) tryEnter(lg *login, hostKey ssh.PublicKey, since time.Time) (entered bool, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for addr, r := range g.refusals {
		if addr != lg.addr && r.at.After(since) && hostkey.Same(r.hostKey, hostKey) {
			return false, fmt.Errorf("%w as %s", errSameServer, addr)
		}
	}
	// A login on a stalled route must not hold the others up for long.
	if g.current != nil && time.Now().Before(later(g.entered.Add(answeredHeadStart), g.current.timer.aloneUntil())) {
		return false, nil
	}
	g.current, g.entered = lg, time.Now()
	return true, nil
}

// leave notes that lg has failed, whether or not it had entered.
func (g *loginGate) leave(lg *login, refused bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.current == lg {
		g.current = nil
	}
	if refused {
		g.refusals[lg.addr] = refusedLogin{lg.trustedKey(), time.Now()}
	}
}
