package main

import (
	"strings"
	"testing"

	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
)

func TestInstall(t *testing.T) {
	env := bootstraptest.New(t, bootstraptest.Options{Machines: 2})
	env.Handle("cat /etc/motd", bootstraptest.Reply("hello\n"))

	var out strings.Builder
	if err := install(t.Context(), env.Config, &out); err != nil {
		t.Fatal(err)
	}
	if ran := env.Commands(); len(ran) != 2 {
		t.Errorf("ran %q, want one command on each machine", ran)
	}
	for _, m := range env.Machines() {
		if f := m.Files()["/etc/motd"]; f.Content != "Welcome to control-plane\n" || f.Owner != "root" {
			t.Errorf("%s has %+v", m.Name, f)
		}
		if want := "[" + m.Name + "] hello\n"; !strings.Contains(out.String(), want) {
			t.Errorf("the output %q lacks %q", out.String(), want)
		}
	}
}
