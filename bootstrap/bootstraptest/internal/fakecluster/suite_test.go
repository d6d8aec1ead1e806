package fakecluster

import (
	"testing"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

// Most of this package is tested through bootstraptest, beside the real thing.

func TestMain(m *testing.M) { suite.Main(m) }

func TestSuite(t *testing.T) { suite.Run(t, "fakecluster") }
