package bastion

import (
	_ "embed"
	"fmt"
	"strings"

	"github.com/gardenboot/gardenboot/internal/safetext"
)

// keyOptions are the client key's options in authorized_keys. They allow only
// port forwarding, which is all that we and ssh -J need.
const keyOptions = `restrict,port-forwarding,command="false"`

//go:embed userdata.sh
var userDataScript string

// userData returns the script that the bastion runs at boot. It is not a
// cloud-init document, since GCP runs only scripts. It installs nothing, since
// a bastion cannot reach a package mirror.
func userData(user string, k *keys, withHostKey bool) []byte {
	var hostKey, hostPublicKey string
	if withHostKey {
		hostKey, hostPublicKey = string(k.host.private), k.host.public()
	}
	return fmt.Appendf(nil, "#!/bin/sh\nuser=%s\nauthorized_key=%s\nhost_public_key=%s\nhost_key=%s\n\n%s",
		safetext.ShellWord(user), safetext.ShellWord(keyOptions+" "+k.client.public()+" gardenboot"), safetext.ShellWord(hostPublicKey), safetext.ShellWord(hostKey),
		strings.ReplaceAll(userDataScript, "\r\n", "\n")) // a checkout on Windows may have changed them
}
