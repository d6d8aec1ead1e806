// Package soak holds the test that "make soak" runs: many operations at once
// through a jump host, over a link that is cut and stalled at random.
package soak
