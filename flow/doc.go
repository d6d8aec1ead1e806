// Package flow runs a graph of tasks. Each task starts as soon as those that it
// depends on have ended. The package adds retries, timeouts, clean-up after a
// failure and a live display of progress.
//
// Build a [Graph] with [New] and [Graph.Add], then call [Graph.Run]. A task is
// a plain func(context.Context) error. It says what it is waiting for with
// [Status], and [Progress] shows that to a person.
package flow
