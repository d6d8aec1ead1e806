// Package errs builds the kinds of error that most of our packages return: one that
// lists all that is wrong with a configuration, one for a context that has ended,
// and one whose advice differs between Go and the tool.
package errs
