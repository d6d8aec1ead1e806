package mockstack

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
)

type serverGroup struct {
	common
	Policies []string `json:"policies"`
}

func (c *Cloud) serveServerGroups() {
	c.serverGroups.kind = ServerGroup
	// Nova gives no link to a next page of this list.
	c.handle(nova, "GET /os-server-groups", http.StatusOK, func(*http.Request) (object, error) {
		return object{ServerGroup.plural(): append([]*serverGroup{}, c.serverGroups.rows...)}, nil
	})
	c.handle(nova, "GET /os-server-groups/{id}", http.StatusOK, c.serverGroups.show)
	c.handle(nova, "POST /os-server-groups", http.StatusOK, c.createServerGroup)
	c.handle(nova, "DELETE /os-server-groups/{id}", http.StatusNoContent, c.serverGroups.deletion(nil))
}

func (c *Cloud) createServerGroup(r *http.Request) (object, error) {
	group := new(serverGroup)
	if err := decode(r, ServerGroup, group, "name", "policies"); err != nil {
		return nil, err
	}
	known := []string{"affinity", "anti-affinity"}
	if minor, _ := strconv.Atoi(strings.TrimPrefix(r.Header.Get("X-OpenStack-Nova-API-Version"), "2.")); minor >= 15 {
		known = append(known, "soft-affinity", "soft-anti-affinity")
	}
	if len(group.Policies) != 1 || !slices.Contains(known, group.Policies[0]) {
		return nil, badRequest("Invalid input for field/attribute policies. %q is not one of %q", group.Policies, known)
	}
	if err := checkQuota(c, &c.serverGroups); err != nil {
		return nil, err
	}
	return c.serverGroups.wrap(c.serverGroups.add(group)), nil
}
