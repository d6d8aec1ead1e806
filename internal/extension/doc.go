// Package extension implements the protocol that all of Gardener's extension
// resources share: Worker, Bastion, Infrastructure, DNSRecord and the rest.
//
// Each request has its wait: [Deploy] and [Wait], [Migrate] and [WaitMigrated],
// [Delete] and [WaitDeleted]. All take an object that has at least its name and
// namespace, leave in it what they last read, and retry through an outage of the
// API server until their context ends. A wait that fails gives an *await.WaitError.
package extension
