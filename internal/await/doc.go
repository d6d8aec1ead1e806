// Package await holds the requests and waits that cope with an API server that
// is slow, restarting or overloaded. [Until] waits for any state of any kind.
// [Retry] repeats requests through an outage. [Get], [List], [Create] and
// [Patch] make one request, and give errors that name the verb and the kind.
package await
