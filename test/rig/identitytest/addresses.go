// Package identitytest keeps the machines in tests short.
package identitytest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Addresses takes pairs of a type and an address.
func Addresses(pairs ...string) []corev1.NodeAddress {
	var list []corev1.NodeAddress
	for pair := range slices.Chunk(pairs, 2) {
		list = append(list, corev1.NodeAddress{Type: corev1.NodeAddressType(pair[0]), Address: pair[1]})
	}
	return list
}
