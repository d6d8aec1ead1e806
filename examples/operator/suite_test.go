package main

import (
	"os"
	"testing"

	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

// operatorEnv makes the test binary the operator, so that a test can kill it.
const operatorEnv = "GARDENBOOT_TEST_OPERATOR"

func TestMain(m *testing.M) {
	if os.Getenv(operatorEnv) != "" {
		main()
		return
	}
	landscape.EnterTest()
	suite.Main(m)
}

func TestOperator(t *testing.T) { suite.Run(t, "operator") }
