package handover_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func TestMain(m *testing.M) {
	landscape.EnterTest()
	suite.Main(m)
}

func TestHandover(t *testing.T) {
	SetDefaultEventuallyTimeout(90 * time.Second)
	suite.Run(t, "handover")
}
