package bastion

import (
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func UserDataFor(user string) string {
	secret, _ := newKeysSecret(client.ObjectKey{})
	k, _ := keysIn(secret)
	return string(userData(user, k, true))
}
