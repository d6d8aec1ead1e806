package node

import (
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/identity"
)

// Name returns a name under which m's kubelet can register, so that [Initialize]
// finds its Node. That is m's first Hostname or InternalDNS address or, for a
// self-managed machine with neither, its own name. It is "" if m has none of these.
func Name(m bootstrap.Machine) string {
	if names := identity.Of(m).NodeNames; len(names) > 0 {
		return names[0]
	}
	return ""
}
