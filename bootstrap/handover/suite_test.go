package handover_test

import (
	"os"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"go.uber.org/goleak"

	"github.com/gardenboot/gardenboot/internal/landscape"
	"github.com/gardenboot/gardenboot/internal/sandbox/suite"
)

func TestMain(m *testing.M) {
	if order := os.Getenv(victimEnv); order != "" {
		os.Exit(runVictim(order))
	}
	landscape.EnterTest()
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/onsi/ginkgo/v2/internal/interrupt_handler.(*InterruptHandler).registerForInterrupts.func2"))
}

func TestHandover(t *testing.T) {
	SetDefaultEventuallyTimeout(90 * time.Second)
	suite.Run(t, "handover")
}
