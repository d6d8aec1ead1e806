// Command bench measures gardenboot beside Gardener's own packages and the stock
// SSH tools, in one run against the same real servers. See docs/performance.md.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/gardenboot/gardenboot/test/rig/landscape"
)

func main() {
	b := &bench{only: regexp.MustCompile("")}
	flag.BoolVar(&b.quick, "quick", false, "leave out the runs that take over 10 s")
	flag.IntVar(&b.rounds, "rounds", 7, "runs for each contender; one for those that take over 10 s")
	flag.Func("only", "measure the rows whose name matches this `regexp`", func(text string) (err error) {
		b.only, err = regexp.Compile(text)
		return err
	})
	flag.StringVar(&b.profile, "profile", "", "race no peers, and write a CPU profile to this `file`")
	jsonFile := flag.String("json", "", "write the JSON to this `file`, not after the table")
	flag.Parse()
	landscape.Enter()
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx, *jsonFile)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context, jsonFile string) error {
	if b.rounds < 1 {
		return errors.New("-rounds must be at least 1")
	}
	if b.profile != "" {
		file, err := os.Create(b.profile)
		if err != nil {
			return err
		}
		defer file.Close()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	for _, part := range []func(context.Context) error{b.ssh, b.flows, b.waiters, b.wholeRuns, b.wholeJob, b.up} {
		if err := part(ctx); err != nil {
			return err
		}
	}
	printTable(os.Stdout, b.rows)
	encoded, err := json.MarshalIndent(b.rows, "", "  ")
	if err != nil {
		return err
	}
	if jsonFile != "" {
		fmt.Println("\nJSON:", jsonFile)
		return os.WriteFile(jsonFile, append(encoded, '\n'), 0o600)
	}
	fmt.Printf("\n%s\n", encoded)
	return nil
}
