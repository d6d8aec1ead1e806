package address_test

import (
	"testing"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) { suite.Main(m) }

func TestAddress(t *testing.T) { suite.Run(t, "address") }
