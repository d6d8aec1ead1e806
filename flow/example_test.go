package flow_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/gardenboot/gardenboot/flow"
)

func say(text string) func(context.Context) error {
	return func(context.Context) error {
		fmt.Println(text)
		return nil
	}
}

func Example() {
	g := flow.New("install")
	open := g.Add(flow.Task{Name: "open bastion", Run: say("opened"), Undo: say("removed")})
	g.Add(flow.Task{
		Name:    "log in",
		After:   []flow.ID{open},
		Timeout: 6 * time.Minute,
		Retry:   flow.Retry{Attempts: -1, Delay: time.Second, MaxDelay: 10 * time.Second},
		Run: func(ctx context.Context) error {
			flow.Status(ctx, "trying 192.0.2.7")
			return flow.Permanent(errors.New("the key was refused"))
		},
	})

	_, err := g.Run(context.Background(), flow.Options{Observer: flow.Progress(os.Stderr)})
	fmt.Println(err)
	// Output:
	// opened
	// removed
	// task "log in": the key was refused
}

func ExampleGraph_Mermaid() {
	g := flow.New("install")
	worker := g.Add(flow.Task{Name: "deploy Worker", Run: say("deployed")})
	g.Add(flow.Task{Name: "open bastion", Run: say("opened"), After: []flow.ID{worker}, Skip: true})
	fmt.Print(g.Mermaid())
	// Output:
	// flowchart TD
	//     t0["deploy Worker"]
	//     t1["open bastion"]
	//     style t1 stroke-dasharray: 4 4
	//     t0 --> t1
}

func ExampleWithStatus() {
	ctx := flow.WithStatus(context.Background(), func(msg string) { fmt.Println(msg) })
	flow.Status(ctx, "2 of 3 machines have an address")
	// Output: 2 of 3 machines have an address
}
