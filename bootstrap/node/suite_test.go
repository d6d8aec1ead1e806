package node_test

import (
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/test/rig/identitytest"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) {
	sandbox.EnterTest()
	suite.Main(m)
}

func TestNode(t *testing.T) {
	SetDefaultEventuallyTimeout(30 * time.Second)
	suite.Run(t, "node")
}

// patience bounds a spec that would hang if the code were wrong.
const patience = SpecTimeout(3 * time.Minute)

var addresses = identitytest.Addresses
