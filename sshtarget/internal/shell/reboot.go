package shell

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/remote"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

// shutdownPoll is how often a machine that is still up is asked for its boot ID.
const shutdownPoll = time.Second

// Reboot is sshtarget.Conn.Reboot.
func (m Machine) Reboot(ctx context.Context) error {
	ctx, end := m.Begin(ctx)
	defer end()
	m.Sudo = true
	before, err := m.bootID(ctx, remote.BootID())
	if err != nil {
		return err
	}
	_, err = m.bootID(ctx, remote.Reboot(before))
	if err != nil && !wasCutOff(err) {
		return err
	}
	flow.Status(ctx, "waiting for "+m.Name()+" to reboot")
	for accepted := err == nil; ; {
		poll, cancel := context.WithTimeout(ctx, shutdownPoll)
		_ = m.Latest().Await(poll, nil)
		cancel()
		if err := m.Reconnect(ctx); err != nil {
			return fmt.Errorf("it has not come back with a new boot ID (see its console): %w", err)
		}
		// If the connection dropped during the request, the machine may not have
		// got it, so send it again. It names the old boot ID, so it cannot cause a
		// second reboot.
		call := remote.BootID()
		if !accepted {
			call = remote.Reboot(before)
		}
		now, err := m.bootID(ctx, call) // anything may fail during a shutdown or a boot
		if err == nil && now != before {
			return nil
		}
		accepted = accepted || err == nil
	}
}

func (m Machine) bootID(ctx context.Context, call remote.Call) (string, error) {
	var reply safetext.Tail
	err := m.newProcess(Command{Stdout: &reply}).run(ctx, remote.Control, call)
	return strings.TrimSpace(string(reply.Bytes())), err
}
