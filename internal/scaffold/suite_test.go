package scaffold_test

import (
	"testing"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestScaffold(t *testing.T) { suite.Run(t, "scaffold") }
