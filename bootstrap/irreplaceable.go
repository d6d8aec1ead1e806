package bootstrap

import "context"

// MarkBastionIrreplaceable calls [bastion.Bastion.MarkIrreplaceable] on this run's
// Bastion, if it has one. Call it before a step after which the extension can make
// no other.
func (c *Connector) MarkBastionIrreplaceable(ctx context.Context) error {
	c.mu.Lock()
	bastions := c.bastions
	c.mu.Unlock()
	if len(bastions) == 0 {
		return nil
	}
	return bastions[0].MarkIrreplaceable(ctx)
}
