package sandbox_test

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"time"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

const (
	programEnv = "SANDBOX_TEST_PROGRAM"
	leftover   = "sleep\x00876543\x00"
)

// program leaves a host running, and returns 40 plus the number of interrupts that it got.
func program() int {
	sandbox.Enter()
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, os.Interrupt)
	host, err := sandbox.StartHost(context.Background(), sandbox.HostOptions{})
	if err == nil {
		_, err = host.Run(context.Background(), "setsid sleep 876543 >/dev/null 2>&1 &")
	}
	if err != nil {
		fmt.Println(err)
		return 1
	}
	fmt.Println("ready")
	<-signals
	time.Sleep(time.Second)
	return 41 + len(signals)
}
