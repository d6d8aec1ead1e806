// Package extension implements the protocol that all of Gardener's extension
// resources share: Worker, Bastion, Infrastructure, DNSRecord and the rest.
//
// Each request has a function that waits for its result: [Deploy] and [Wait],
// [Migrate] and [WaitMigrated], [Delete] and [WaitDeleted]. All take an object
// that has at least its name and namespace, and overwrite it with what they
// last read. During an outage of the API server they retry until their context
// ends. A wait that fails returns an *await.WaitError.
package extension
