package sshtarget

import "context"

// Reboot runs reboot as root, as on [Conn.Sudo], and returns when the machine has
// restarted and lets us in again. Services may still be starting then. It reboots
// once, also if the link drops during the request. A container has restarted when
// its first process is a new one.
//
// It waits until ctx ends, unless the host key has changed or an error is marked
// with [flow.Permanent]. Other operations in flight fail, and running jobs are
// [JobLost].
func (c *Conn) Reboot(ctx context.Context) error {
	return c.describe("reboot", c.machine.Reboot(ctx))
}
