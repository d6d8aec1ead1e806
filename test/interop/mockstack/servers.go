package mockstack

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"net/http"
	"regexp"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// maxUserData is Nova's limit for the user data, in base64.
const maxUserData = 65535

type server struct {
	common
	metadata map[string]string
	network  *network
	port     *port
	host     *sandbox.Host
	stop     func() error
}

// MarshalJSON lists the address under the name that its network has at present.
func (s *server) MarshalJSON() ([]byte, error) {
	return json.Marshal(object{
		"id": s.ID, "name": s.Name, "status": s.Status, "metadata": s.metadata,
		"addresses": object{s.network.Name: []object{{"addr": s.port.address().IP, "version": 4, "OS-EXT-IPS:type": "fixed"}}},
	})
}

// serverRequest is the body of a request for a server.
type serverRequest struct {
	Server struct {
		Name             string                  `json:"name"`
		ImageID          string                  `json:"imageRef"`
		FlavorID         string                  `json:"flavorRef"`
		AvailabilityZone string                  `json:"availability_zone"`
		KeyName          string                  `json:"key_name"`
		UserData         []byte                  `json:"user_data"`
		Metadata         map[string]string       `json:"metadata"`
		Networks         []struct{ UUID string } `json:"networks"`
		SecurityGroups   []struct{ Name string } `json:"security_groups"`
	} `json:"server"`
	Hints struct{ Group string } `json:"os:scheduler_hints"`
}

func (c *Cloud) serveServers() {
	c.servers.kind = Server
	c.servers.filters = map[string]func(*server, string) bool{
		"name": func(s *server, pattern string) bool { // Nova takes it as a regular expression
			matches, _ := regexp.MatchString(pattern, s.Name)
			return matches
		},
	}
	c.handle(nova, "GET /servers/detail", http.StatusOK, c.servers.list)
	c.handle(nova, "GET /servers/{id}", http.StatusOK, c.servers.show)
	c.handle(nova, "POST /servers", http.StatusAccepted, c.createServer)
	c.handle(nova, "DELETE /servers/{id}", http.StatusNoContent, c.servers.deletion(c.releaseServer))
}

func (c *Cloud) createServer(r *http.Request) (object, error) {
	var request serverRequest
	if err := decode(r, "", &request, "server", "os:scheduler_hints"); err != nil {
		return nil, err
	}
	if err := c.validateServer(request); err != nil {
		return nil, err
	}
	s := &server{common: common{Name: request.Server.Name}, metadata: request.Server.Metadata}
	var err error
	if s.network, s.port, err = c.planPort(request); err != nil {
		return nil, err
	}
	if err := checkQuota(c, &c.servers); err != nil {
		return nil, err
	}
	if s.host, s.stop, err = c.options.Boot(s.Name, request.Server.UserData); err != nil {
		return nil, err
	}
	c.servers.add(s)
	s.port.DeviceID, s.port.FixedIPs[0].IP = s.ID, s.host.Addresses[0].IPv4
	c.ports.add(s.port)
	// Nova answers with little more than the ID.
	return object{"server": object{"id": s.ID}}, c.filterPackets()
}

func (c *Cloud) validateServer(request serverRequest) error {
	s := request.Server
	if _, err := c.images.get(s.ImageID); err != nil {
		return badRequest("Image %s could not be found.", s.ImageID)
	}
	if _, err := c.flavors.get(s.FlavorID); err != nil {
		return badRequest("Flavor %s could not be found.", s.FlavorID)
	}
	if _, exists := c.keyPairs.named(s.KeyName); s.KeyName != "" && !exists {
		return badRequest("Invalid key_name provided.")
	}
	if _, err := c.serverGroups.get(request.Hints.Group); request.Hints.Group != "" && err != nil {
		return badRequest("Instance group %s could not be found.", request.Hints.Group)
	}
	if s.AvailabilityZone != "" && s.AvailabilityZone != AvailabilityZone {
		return badRequest("The requested availability zone is not available")
	}
	if base64.StdEncoding.EncodedLen(len(s.UserData)) > maxUserData {
		return badRequest("Invalid input for field/attribute user_data. The value is too long")
	}
	return nil
}

// planPort returns the server's network, and its port without an address.
func (c *Cloud) planPort(request serverRequest) (*network, *port, error) {
	if len(request.Server.Networks) != 1 {
		return nil, nil, badRequest("This cloud needs exactly one network for a server.")
	}
	n, err := c.networks.get(request.Server.Networks[0].UUID)
	if err != nil {
		return nil, nil, badRequest("%v", err)
	}
	if n.External {
		return nil, nil, refuse(http.StatusForbidden, "", "It is not allowed to create an interface on external network %s", n.ID)
	}
	s, exists := c.firstSubnet(n.ID)
	if !exists {
		return nil, nil, badRequest("Network %s requires a subnet in order to boot instances on.", n.ID)
	}
	p := &port{NetworkID: n.ID, DeviceOwner: "compute:" + AvailabilityZone, FixedIPs: [1]fixedIP{{SubnetID: s.ID}}}
	for _, wanted := range request.Server.SecurityGroups {
		groups := c.groups.where(func(g *securityGroup) bool { return g.Name == wanted.Name || g.ID == wanted.Name })
		if len(groups) == 0 {
			return nil, nil, badRequest("Unable to find security_group with name or id '%s'", wanted.Name)
		}
		if len(groups) > 1 {
			return nil, nil, refuse(http.StatusConflict, "", "Multiple security groups found matching '%s'. Use an ID to be more specific.", wanted.Name)
		}
		p.SecurityGroups = append(p.SecurityGroups, groups[0].ID)
	}
	return n, p, nil
}

// releaseServer leaves the server's floating IP to the project.
func (c *Cloud) releaseServer(s *server) (err error) {
	if f, has := c.floatingIPOf(s.port); has {
		err = f.dissociate()
	}
	c.ports.remove(func(p *port) bool { return p == s.port })
	c.servers.remove(func(other *server) bool { return other == s })
	return errors.Join(err, s.stop(), c.filterPackets())
}
