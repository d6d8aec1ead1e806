package bastion

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/gardenboot/gardenboot/internal/shellword"
)

// keyOptions leave the client key good for port forwarding, which is all that
// we and ssh -J need, and for nothing else.
const keyOptions = `restrict,port-forwarding,command="false"`

//go:embed userdata.sh
var userDataScript string

// userData returns the boot script. It is no cloud-init document, since GCP runs
// only scripts, and installs nothing, since a bastion reaches no package mirror.
func userData(user string, k *keys, withHostKey bool) []byte {
	var hostKey, hostPublicKey string
	if withHostKey {
		hostKey, hostPublicKey = string(k.host.private), k.host.public()
	}
	return fmt.Appendf(nil, "#!/bin/sh\nuser=%s\nauthorized_key=%s\nhost_public_key=%s\nhost_key=%s\n\n%s",
		shellword.Quote(user), shellword.Quote(keyOptions+" "+k.client.public()+" gardenboot"), shellword.Quote(hostPublicKey), shellword.Quote(hostKey),
		strings.ReplaceAll(userDataScript, "\r\n", "\n")) // a checkout on Windows may have changed them
}
