// Package promises holds the tests of what the library promises as a whole.
package promises
