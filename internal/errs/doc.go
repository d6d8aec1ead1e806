// Package errs builds two kinds of error that most of our packages return: one that
// lists all that is wrong with a configuration, and one for a context that has ended.
package errs
