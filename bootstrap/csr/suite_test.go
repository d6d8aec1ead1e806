package csr_test

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	"github.com/gardenboot/gardenboot/internal/sandbox"
	"github.com/gardenboot/gardenboot/internal/sandbox/suite"
)

func TestMain(m *testing.M) {
	sandbox.EnterTest()
	suite.Main(m)
}

func TestCSR(t *testing.T) {
	SetDefaultEventuallyTimeout(30 * time.Second)
	suite.Run(t, "csr")
}

// patience bounds a spec that would hang if the code were wrong.
const patience = SpecTimeout(3 * time.Minute)

// addresses takes pairs of a type and an address.
func addresses(pairs ...string) []corev1.NodeAddress {
	var list []corev1.NodeAddress
	for pair := range slices.Chunk(pairs, 2) {
		list = append(list, corev1.NodeAddress{Type: corev1.NodeAddressType(pair[0]), Address: pair[1]})
	}
	return list
}
