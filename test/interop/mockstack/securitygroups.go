package mockstack

import (
	"net/http"
	"net/netip"
	"slices"
)

const (
	ingress = "ingress"
	egress  = "egress"
)

type securityGroup struct {
	common
	Rules []*rule `json:"security_group_rules"`
}

type rule struct {
	common
	traffic
}

// traffic is what a rule permits. A zero field stands for any value.
type traffic struct {
	GroupID       string       `json:"security_group_id"`
	Direction     string       `json:"direction"`
	EtherType     string       `json:"ethertype"`
	Protocol      string       `json:"protocol"`
	FirstPort     uint16       `json:"port_range_min"`
	LastPort      uint16       `json:"port_range_max"`
	RemoteGroupID string       `json:"remote_group_id"`
	RemotePrefix  netip.Prefix `json:"remote_ip_prefix"`
}

func (c *Cloud) serveSecurityGroups() {
	c.groups.kind, c.rules.kind = SecurityGroup, SecurityGroupRule
	c.handle(neutron, "GET /security-groups", http.StatusOK, c.groups.list)
	c.handle(neutron, "GET /security-groups/{id}", http.StatusOK, c.groups.show)
	c.handle(neutron, "POST /security-groups", http.StatusCreated, c.createSecurityGroup)
	c.handle(neutron, "DELETE /security-groups/{id}", http.StatusNoContent, c.groups.deletion(c.releaseSecurityGroup))

	c.handle(neutron, "GET /security-group-rules", http.StatusOK, c.rules.list)
	c.handle(neutron, "POST /security-group-rules", http.StatusCreated, c.createRule)
	c.handle(neutron, "DELETE /security-group-rules/{id}", http.StatusNoContent, c.rules.deletion(func(found *rule) error {
		c.rules.remove(func(other *rule) bool { return other == found })
		return c.rulesChanged()
	}))
}

func (c *Cloud) createSecurityGroup(r *http.Request) (object, error) {
	group := new(securityGroup)
	if err := decode(r, SecurityGroup, group, "name", "description"); err != nil {
		return nil, err
	}
	if err := checkQuota(c, &c.groups); err != nil {
		return nil, err
	}
	c.groups.add(group)
	// A new group lets everything out, and nothing in.
	for _, etherType := range []string{"IPv4", "IPv6"} {
		c.rules.add(&rule{traffic: traffic{GroupID: group.ID, Direction: egress, EtherType: etherType}})
	}
	return c.groups.wrap(group), c.rulesChanged()
}

// releaseSecurityGroup also deletes the rules of other groups that name this one.
func (c *Cloud) releaseSecurityGroup(group *securityGroup) error {
	if _, used := c.ports.first(func(p *port) bool { return slices.Contains(p.SecurityGroups, group.ID) }); used {
		return refuse(http.StatusConflict, "SecurityGroupInUse", "Security Group %s in use.", group.ID)
	}
	c.rules.remove(func(r *rule) bool { return r.GroupID == group.ID || r.RemoteGroupID == group.ID })
	return c.rulesChanged()
}

func (c *Cloud) createRule(r *http.Request) (object, error) {
	made := &rule{traffic: traffic{EtherType: "IPv4"}}
	if err := decode(r, SecurityGroupRule, made, "description", "security_group_id", "direction", "ethertype", "protocol",
		"port_range_min", "port_range_max", "remote_group_id", "remote_ip_prefix"); err != nil {
		return nil, err
	}
	if err := made.validate(); err != nil {
		return nil, err
	}
	if _, err := c.groups.get(made.GroupID); err != nil {
		return nil, err
	}
	if _, err := c.groups.get(made.RemoteGroupID); made.RemoteGroupID != "" && err != nil {
		return nil, err
	}
	if same, exists := c.rules.first(func(other *rule) bool { return other.traffic == made.traffic }); exists {
		return nil, refuse(http.StatusConflict, "SecurityGroupRuleExists", "Security group rule already exists. Rule id is %s.", same.ID)
	}
	if err := checkQuota(c, &c.rules); err != nil {
		return nil, err
	}
	return c.rules.wrap(c.rules.add(made)), c.rulesChanged()
}

func (t traffic) validate() error {
	switch {
	case t.Direction != ingress && t.Direction != egress:
		return badRequest("Invalid input for direction. Reason: '%s' is not in ['ingress', 'egress'].", t.Direction)
	case t.EtherType != "IPv4" && t.EtherType != "IPv6":
		return badRequest("Invalid input for ethertype. Reason: '%s' is not in ['IPv4', 'IPv6'].", t.EtherType)
	case t.RemotePrefix.IsValid() && t.RemoteGroupID != "":
		return badRequest("Only remote_ip_prefix or remote_group_id may be provided.")
	case t.RemotePrefix.IsValid() && t.RemotePrefix.Addr().Is4() != (t.EtherType == "IPv4"):
		return badRequest("Conflicting value ethertype %s for CIDR %s", t.EtherType, t.RemotePrefix)
	case t.Protocol == "" && t.LastPort != 0:
		return badRequest("Must also specify protocol if port range is given.")
	case t.FirstPort > t.LastPort:
		return badRequest("For TCP/UDP protocols, port_range_min must be <= port_range_max")
	}
	return nil
}

func (c *Cloud) rulesChanged() error {
	for _, group := range c.groups.rows {
		group.Rules = c.rules.where(func(r *rule) bool { return r.GroupID == group.ID })
	}
	return c.filterPackets()
}
