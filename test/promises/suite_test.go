package promises_test

import (
	"testing"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) { suite.Main(m) }

func TestPromises(t *testing.T) { suite.Run(t, "promises") }
