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

// An Observer of your own can feed a user interface or metrics.
func ExampleEvent() {
	g := flow.New("install")
	g.Add(flow.Task{
		Name:  "log in",
		Retry: flow.Retry{Attempts: 2, Delay: time.Millisecond},
		Run: func(ctx context.Context) error {
			flow.Status(ctx, "trying 192.0.2.7")
			return errors.New("connection refused")
		},
		Undo: func(context.Context) error { return nil },
	})

	_, _ = g.Run(context.Background(), flow.Options{Observer: func(e flow.Event) {
		switch e.Kind {
		case flow.FlowStarted, flow.FlowEnded:
			fmt.Printf("%s: %s, %d of %d tasks have ended\n", e.Flow, e.State, e.Done, e.Total)
		case flow.TaskStarted, flow.TaskEnded:
			fmt.Printf("%s: %s\n", e.Task, e.State)
		case flow.TaskStatus:
			fmt.Printf("%s: %s\n", e.Task, e.Status)
		case flow.TaskRetrying:
			fmt.Printf("%s: attempt %d: %v\n", e.Task, e.Attempt, e.Err)
		case flow.UndoEnded:
			fmt.Printf("%s: undone: %t\n", e.Task, e.Undone)
		}
	}})
	// Output:
	// install: running, 0 of 1 tasks have ended
	// log in: running
	// log in: trying 192.0.2.7
	// log in: attempt 1: connection refused
	// log in: failed
	// log in: undone: true
	// install: failed, 1 of 1 tasks have ended
}

// After a failure, the error says which task has failed, and the report how far each came.
func ExampleReport() {
	g := flow.New("install")
	parse := g.Add(flow.Task{Name: "parse", Run: func(context.Context) error { panic("no such field") }})
	g.Add(flow.Task{Name: "apply", Run: say("applied"), After: []flow.ID{parse}})

	report, err := g.Run(context.Background(), flow.Options{Parallelism: 4, UndoTimeout: time.Minute})
	if failed, ok := errors.AsType[*flow.TaskError](err); ok {
		fmt.Println("failed:", failed.Task)
	}
	if bug, ok := errors.AsType[*flow.PanicError](err); ok {
		fmt.Println("panic:", bug.Value)
	}
	for _, task := range report.Tasks {
		fmt.Println(task.Name, task.State)
	}
	fmt.Println("the run waited longest for", report.CriticalPath)
	// Output:
	// failed: parse
	// panic: no such field
	// parse failed
	// apply pending
	// the run waited longest for [parse]
}

func ExampleIsPermanent() {
	err := fmt.Errorf("log in: %w", flow.Permanent(errors.New("the key was refused")))
	fmt.Println(flow.IsPermanent(err), err)
	// Output: true log in: the key was refused
}
