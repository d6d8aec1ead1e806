package mockstack

import "net/http"

// Unlimited is the quota that each kind starts with.
const Unlimited = -1

// SetQuota limits how many resources of a kind the project may own.
func (c *Cloud) SetQuota(kind Kind, limit int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.quotas[kind] = limit
}

// checkQuota refuses one more row in t, in the words of the service that t belongs to.
func checkQuota[T row](c *Cloud, t *table[T]) error {
	used := len(t.owned())
	limit, limited := c.quotas[t.kind]
	if !limited || limit == Unlimited || used < limit {
		return nil
	}
	switch t.kind {
	case Server:
		return refuse(http.StatusForbidden, "", "Quota exceeded for instances: Requested 1, but already used %d of %d instances", used, limit)
	case KeyPair, ServerGroup:
		return refuse(http.StatusForbidden, "", "Quota exceeded, too many %s.", t.kind.plural())
	case RecordSet:
		return refuse(http.StatusRequestEntityTooLarge, "over_quota", "Quota exceeded for zone_recordsets.")
	}
	return refuse(http.StatusConflict, "OverQuota", "Quota exceeded for resources: ['%s'].", t.kind)
}
