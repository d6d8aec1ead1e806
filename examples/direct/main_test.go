package main

import (
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// bootstraptest needs no test framework.
func TestRunEverywhere(t *testing.T) {
	env := bootstraptest.New(t, bootstraptest.Options{Machines: 2, Direct: true})
	env.Handle("uptime", bootstraptest.Reply("up 1 min\n"))

	var out strings.Builder
	if err := runEverywhere(t.Context(), env.Config, []string{"uptime", "-p"}, &out); err != nil {
		t.Fatal(err)
	}
	if len(env.Commands()) != 2 {
		t.Errorf("ran %q, want one command on each machine", env.Commands())
	}
	for _, m := range env.Machines() {
		if want := "[" + m.Name + "] up 1 min\n"; !strings.Contains(out.String(), want) {
			t.Errorf("the output %q lacks %q", out.String(), want)
		}
	}
}
