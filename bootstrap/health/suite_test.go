package health_test

import (
	"testing"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) { suite.Main(m) }

func TestHealth(t *testing.T) { suite.Run(t, "health") }
