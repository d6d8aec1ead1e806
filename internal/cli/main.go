package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
)

// Main runs the tool on this process's arguments, streams and signals, and
// returns its exit code. Without loadShoot it takes only a directory with a Worker.
func Main(loadShoot ShootLoader) int {
	// Both would log what our errors already say.
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())

	// The first signal starts the clean-up, and the second ends the process.
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // else we run under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	context.AfterFunc(ctx, func() {
		stop()
		signal.Ignore(syscall.SIGHUP) // a terminal that closes sends two
	})
	// A reader of our output that goes away must not cost the clean-up.
	signal.Ignore(syscall.SIGPIPE)

	t := &tool{
		stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr,
		newClient:  newClient,
		lookupURLs: ipify(),
		loadShoot:  loadShoot,
	}
	return t.execute(ctx, os.Args[1:])
}
