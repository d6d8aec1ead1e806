package main

import (
	"io"
	"testing"

	"go.uber.org/goleak"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestInstallWithoutBastion(t *testing.T) {
	env := bootstraptest.New(t, bootstraptest.Options{Machines: 2, Direct: true})
	env.Handle("cat /etc/motd", bootstraptest.Reply(""))

	if err := install(t.Context(), env.Config, io.Discard); err != nil {
		t.Fatal(err)
	}
	if ran := env.Commands(); len(ran) != 2 {
		t.Errorf("ran %q, want one command on each machine", ran)
	}
}
