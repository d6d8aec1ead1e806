// Package await talks to an API server that may be slow, restarting or
// overloaded. [Until] waits for any state of any kind, woken by watches.
// [Retry] repeats a request through an outage. [Get], [List] and [Explain]
// give errors that name the verb and the kind.
package await
