// Package await makes requests to an API server and waits for objects, and
// copes with a server that is slow, restarting or overloaded. [Until] waits
// until a condition holds. [Retry] repeats requests during an outage. [Get],
// [List], [Create] and [Patch] make one request each, and their errors name the
// verb and the kind.
package await
