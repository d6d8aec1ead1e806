package mockstack

import (
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

type recordSet struct {
	common
	ZoneID  string   `json:"zone_id"`
	Type    string   `json:"type"`
	TTL     int      `json:"ttl"`
	Records []string `json:"records"`
}

// Records returns the values that DNS has for a name, which has no final dot.
func (c *Cloud) Records(name string) (values []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, set := range c.recordSets.where(func(s *recordSet) bool { return s.Name == name+"." }) {
		values = append(values, set.Records...)
	}
	return values
}

func (c *Cloud) serveDNS() {
	c.zones.kind, c.recordSets.kind = "zone", RecordSet
	// The first two fill a page, so that a client has to ask for the next.
	for _, name := range []string{"first.test.", "second.test.", DNSZone + "."} {
		c.zones.add(&common{Name: name})
	}
	c.handle(designate, "GET /zones", http.StatusOK, c.zones.listAsDesignate)
	c.handle(designate, "GET /zones/{zone}/recordsets", http.StatusOK, func(r *http.Request) (object, error) {
		zone, err := c.zones.get(r.PathValue("zone"))
		if err != nil {
			return nil, err
		}
		inZone := table[*recordSet]{kind: RecordSet, rows: c.recordSets.where(func(s *recordSet) bool { return s.ZoneID == zone.ID })}
		return inZone.listAsDesignate(r)
	})
	c.handle(designate, "POST /zones/{zone}/recordsets", http.StatusAccepted, c.createRecordSet)
	c.handle(designate, "PUT /zones/{zone}/recordsets/{id}", http.StatusAccepted, c.recordSets.change(updateRecordSet))
	c.handle(designate, "DELETE /zones/{zone}/recordsets/{id}", http.StatusAccepted, c.recordSets.deletion(nil))
}

func (t *table[T]) listAsDesignate(r *http.Request) (object, error) {
	rows, next, err := t.page(r)
	links := object{}
	if next != "" {
		links["next"] = next
	}
	return object{t.kind.plural(): rows, "links": links}, err
}

func (c *Cloud) createRecordSet(r *http.Request) (object, error) {
	zone, err := c.zones.get(r.PathValue("zone"))
	if err != nil {
		return nil, err
	}
	set := &recordSet{ZoneID: zone.ID}
	if err := decode(r, "", set, "name", "description", "type", "ttl", "records"); err != nil {
		return nil, err
	}
	if !strings.HasSuffix("."+set.Name, "."+zone.Name) {
		return nil, refuse(http.StatusBadRequest, "invalid_recordset_location", "RecordSet is not contained within it's parent zone")
	}
	if err := set.validate(); err != nil {
		return nil, err
	}
	for _, other := range c.recordSets.where(func(other *recordSet) bool { return other.Name == set.Name }) {
		if other.Type == set.Type {
			return nil, refuse(http.StatusConflict, "duplicate_recordset", "Duplicate RecordSet")
		}
		if other.Type == "CNAME" || set.Type == "CNAME" {
			return nil, refuse(http.StatusBadRequest, "invalid_recordset_location", "CNAME recordsets may not share a name with any other records")
		}
	}
	if err := checkQuota(c, &c.recordSets); err != nil {
		return nil, err
	}
	return c.recordSets.add(set).body(), nil
}

func updateRecordSet(r *http.Request, set *recordSet) (object, error) {
	changed := *set
	changed.Records = slices.Clone(set.Records)
	if err := decode(r, "", &changed, "description", "ttl", "records"); err != nil {
		return nil, err
	}
	if err := changed.validate(); err != nil {
		return nil, err
	}
	*set = changed
	return set.body(), nil
}

func (s *recordSet) validate() error {
	for _, value := range s.Records {
		if ip, _ := netip.ParseAddr(value); s.Type == "A" && !ip.Is4() {
			return refuse(http.StatusBadRequest, "invalid_object", "'%s' is not an 'ipv4'", value)
		}
	}
	return nil
}

// body returns the answer that holds the record set. Designate's have no envelope.
func (s *recordSet) body() object {
	return object{"id": s.ID, "name": s.Name, "status": s.Status, "zone_id": s.ZoneID, "type": s.Type, "ttl": s.TTL, "records": s.Records}
}
