package bastion

import (
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
)

// keeping says for how long a Bastion stays when nobody uses it. It is stored
// in an annotation, since the run that closes last is often not the one that
// asked to keep the Bastion.
type keeping string

const (
	notKept keeping = ""
	// untilNextRun keeps the Bastion until the next Deploy of a run that is not a
	// guest, as gardenadm does.
	untilNextRun keeping = "until-next-run"
	// untilRemoved is what Keep means for a guest. Its user may have written an
	// ssh_config for this Bastion, and later runs cannot know that.
	untilRemoved keeping = "until-removed"
	// irreplaceable is untilRemoved for a Bastion that must not be replaced either.
	// See [Bastion.MarkIrreplaceable].
	irreplaceable keeping = "irreplaceable"
)

// keepingOf returns for how long obj is kept. An earlier release does not write
// the annotation, and marks a kept Bastion by removing its holder. A value that
// we do not know counts as untilRemoved.
func keepingOf(obj *extensionsv1alpha1.Bastion) keeping {
	switch stored := keeping(obj.Annotations[annotationKeep]); {
	case stored == untilNextRun, stored == notKept && holderOf(obj) == "":
		return untilNextRun
	case stored == notKept, stored == irreplaceable:
		return stored
	}
	return untilRemoved
}

func setKeeping(obj *extensionsv1alpha1.Bastion, k keeping) {
	obj.Annotations[annotationKeep] = string(k)
	if k == notKept {
		delete(obj.Annotations, annotationKeep)
	}
}

func longer(a, b keeping) keeping {
	if a == notKept || b == irreplaceable || b == untilRemoved && a != irreplaceable {
		return b
	}
	return a
}

// keeping returns for how long these options want the Bastion kept.
func (o Options) keeping() keeping {
	switch {
	case !o.Keep:
		return notKept
	case o.Guest:
		return untilRemoved
	}
	return untilNextRun
}

// keepingAfterDeploy returns for how long the Bastion is kept after this run's
// Deploy. found is the value on the Bastion that the run found or replaced.
func (o Options) keepingAfterDeploy(found keeping) keeping {
	// An irreplaceable Bastion is replaced only if nobody can log in to it any more.
	if found == untilNextRun && !o.Guest || found == irreplaceable {
		found = notKept
	}
	return longer(found, o.keeping())
}
