package sshtarget

import "context"

// Reboot runs reboot as root, as on [Conn.Sudo], and returns when the machine
// has restarted and we have logged in again. Services may still be starting
// then. The machine reboots only once, even if the connection drops during the
// request. A container counts as restarted when it has a new first process.
//
// It waits until ctx ends, unless the host key has changed or an error is marked
// with [flow.Permanent]. Other operations in flight fail, and running jobs are
// [JobLost].
func (c *Conn) Reboot(ctx context.Context) error {
	return c.describe("reboot", c.machine.Reboot(ctx))
}
