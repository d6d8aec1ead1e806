// Package shootcheck finds the faults in a Shoot's directory that Gardener's admission
// lets pass: blanks, wrong provider configs and incomplete credentials. In a landscape,
// each extension's own admission would find them, but nobody runs that for gardenadm.
// [Complete] first adds what the directory itself tells.
//
// What it knows of the clouds comes from the package cloud. It asks no cluster or cloud,
// and its messages hold no value from a Secret.
package shootcheck

import (
	"errors"
	"fmt"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/manifest"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

// Report is what [Check] has found.
type Report struct {
	// Err lists every fault with its file, or is nil.
	Err error
	// Incomplete says that a blank is left, or that the Secret for the cloud or for DNS is
	// missing. Gardener's code would refuse that again, in words that help less.
	Incomplete bool
	// Doubts are what may be a fault, or could not be checked in this directory.
	Doubts []string
}

// Check looks at the objects of a directory, after [Complete]. It leaves a missing Shoot,
// CloudProfile or binding for Gardener's code to report.
func Check(objects []manifest.Manifest) Report {
	c := &checker{objects: objects}
	c.checkBlanks()
	if shoot, at := find(objects, func(*gardencorev1beta1.Shoot) bool { return true }); shoot != nil {
		c.checkConfigs(shoot, at)
		c.checkImages(shoot)
		c.checkCredentials(shoot, at)
	}
	c.report.Err = c.faults.Err()
	return c.report
}

type checker struct {
	objects []manifest.Manifest
	faults  manifest.Faults
	report  Report

	hasBlanks bool
}

func (c *checker) refuse(at manifest.Source, format string, args ...any) {
	c.faults.AddAt(at, errors.New(safetext.Line(fmt.Sprintf(format, args...))))
}

func (c *checker) doubt(format string, args ...any) {
	if text := safetext.Line(fmt.Sprintf(format, args...)); !slices.Contains(c.report.Doubts, text) {
		c.report.Doubts = append(c.report.Doubts, text)
	}
}

// find returns the first object of a type that matches, or nil.
func find[T client.Object](objects []manifest.Manifest, matches func(T) bool) (none T, at manifest.Source) {
	for _, m := range objects {
		if obj, ok := m.Object.(T); ok && matches(obj) {
			return obj, m.Source
		}
	}
	return none, at
}
