package runner_test

import (
	"testing"

	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) { suite.Main(m) }

func TestRunner(t *testing.T) { suite.Run(t, "runner") }
