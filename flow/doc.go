// Package flow runs a graph of tasks: each as soon as those before it have
// ended, with retries, timeouts, clean-up after a failure and live progress.
//
// Build a [Graph] with [New] and [Graph.Add], then call [Graph.Run]. A task is
// a plain func(context.Context) error. It says what it is waiting for with
// [Status], and [Progress] shows that to a person.
package flow
