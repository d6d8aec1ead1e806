package manifest

import (
	"errors"
	"fmt"
	"slices"
)

// maxFaults is how many faults an error lists. A wrong file can have millions.
const maxFaults = 50

// Faults collects what is wrong with manifests. The zero value has none.
type Faults struct {
	listed  []error
	omitted int
}

// Add adds err unless it is nil.
func (f *Faults) Add(err error) {
	switch {
	case err == nil:
	case len(f.listed) < maxFaults:
		f.listed = append(f.listed, err)
	default:
		f.omitted++
	}
}

// AddAt adds a fault of the object at source. Only the start of a long text is
// kept, since it may repeat a name or a field of any length.
func (f *Faults) AddAt(source Source, err error) {
	f.Add(fmt.Errorf("%s: %.1000s", source, err.Error()))
}

// Err lists the first faults and counts the rest. It is nil if there are none.
func (f *Faults) Err() error {
	if f.omitted == 0 {
		return errors.Join(f.listed...)
	}
	return errors.Join(append(slices.Clip(f.listed), fmt.Errorf("and %d more problems", f.omitted))...)
}
