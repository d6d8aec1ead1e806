package bootstraptest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/bootstraptest"
)

// install is the code under test.
func install(ctx context.Context, c bootstrap.Config) (err error) {
	conn, err := bootstrap.Run(ctx, c)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close(ctx)) }()
	host, err := conn.Connect(ctx, conn.Machines()[0].Name)
	if err != nil {
		return err
	}
	if err := host.Sudo().WriteFile(ctx, "/etc/setup.yaml", strings.NewReader("role: server"), 0o600); err != nil {
		return err
	}
	return host.Sudo().Command("setup", "apply", "/etc/setup.yaml").Run(ctx)
}

func TestInstall(t *testing.T) {
	env := bootstraptest.New(t, bootstraptest.Options{Provider: bootstraptest.AWS, Machines: 3})
	env.Handle("setup apply", bootstraptest.Reply("done\n"))

	if err := install(t.Context(), env.Config); err != nil {
		t.Fatal(err)
	}
	if ran := env.Commands(); len(ran) != 1 || !ran[0].Sudo {
		t.Errorf("ran %v, want one setup as root", ran)
	}
	if f := env.Machines()[0].Files()["/etc/setup.yaml"]; f.Content != "role: server" {
		t.Errorf("the file arrived as %+v", f)
	}
}

func Example() {
	t := new(exampleT) // in a test, its *testing.T or GinkgoT()
	defer t.end()

	env := bootstraptest.New(t, bootstraptest.Options{Provider: bootstraptest.AWS, Machines: 3})
	env.Handle("setup apply", bootstraptest.Reply("done\n"))

	fmt.Println(install(context.Background(), env.Config))
	fmt.Println(env.Commands())
	fmt.Printf("%+v\n", env.Machines()[0].Files()["/etc/setup.yaml"])
	// Output:
	// <nil>
	// [setup apply /etc/setup.yaml]
	// {Content:role: server Mode:-rw------- Owner:root Group:root}
}

func ExampleEnv_Fail() {
	t := new(exampleT)
	defer t.end()

	env := bootstraptest.New(t, bootstraptest.Options{})
	env.Handle("setup apply", bootstraptest.Reply("done\n"))

	env.Config.Timeouts.Worker = 200 * time.Millisecond // a quota error alone ends the wait after 30 s
	heal := env.Fail(bootstraptest.Machines, "no cores left", gardencorev1beta1.ErrorInfraQuotaExceeded)
	if failure, ok := errors.AsType[*bootstrap.WaitError](install(context.Background(), env.Config)); ok {
		fmt.Println(failure.Codes())
	}
	heal()
	env.Config.Timeouts.Worker = 0
	fmt.Println(install(context.Background(), env.Config))
	// Output:
	// [ERR_INFRA_QUOTA_EXCEEDED]
	// <nil>
}

// A Handler of your own can look at the command, and change the machine.
func ExampleEnv_Handle() {
	t := new(exampleT)
	defer t.end()

	env := bootstraptest.New(t, bootstraptest.Options{})
	env.Handle("setup apply", func(_ context.Context, p *bootstraptest.Process) int {
		p.Machine.WriteFile("/etc/setup.done", []byte("applied "+p.Command.Args[2]), 0o644)
		return 0
	})

	fmt.Println(install(context.Background(), env.Config))
	fmt.Println(env.Machines()[0].Files()["/etc/setup.done"].Content)
	// Output:
	// <nil>
	// applied /etc/setup.yaml
}

// exampleT stands in for the test that an example lacks.
type exampleT struct{ cleanup func() }

func (*exampleT) Helper()                           {}
func (*exampleT) Errorf(format string, args ...any) { fmt.Printf(format+"\n", args...) }
func (*exampleT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }
func (t *exampleT) Cleanup(fn func())               { t.cleanup = fn }
func (t *exampleT) end()                            { t.cleanup() }
