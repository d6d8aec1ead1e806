package inventory_test

import (
	"testing"

	"github.com/gardenboot/gardenboot/test/rig/identitytest"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) { suite.Main(m) }

func TestInventory(t *testing.T) { suite.Run(t, "inventory") }

var addresses = identitytest.Addresses
