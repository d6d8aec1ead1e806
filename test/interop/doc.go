// Package interop holds gardenboot against Gardener's own code: its
// reconcilers, flow, health checks, validation and gardenlet chart.
//
// It is a module of its own, because the library must not require Gardener's
// main module if gardenadm is to import the library. All of it is tests.
package interop
