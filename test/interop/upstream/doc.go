// Package upstream tests the whole job on Gardener's own programs, in the lab.
// Its tests have the build tag "upstream"; "make test-upstream" runs them.
package upstream
