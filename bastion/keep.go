package bastion

import (
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
)

// keeping says for how long a Bastion stays although nobody uses it. It is
// stored on the Bastion, since the run that closes last is often not the one
// that asked for it.
type keeping string

const (
	notKept keeping = ""
	// untilNextRun ends when a run that is no guest deploys, as with gardenadm.
	untilNextRun keeping = "until-next-run"
	// untilRemoved is what a guest asks for: its user has an ssh_config, say, of
	// which later runs know nothing.
	untilRemoved keeping = "until-removed"
)

// keepingOf returns how obj is kept. An earlier release keeps a Bastion only by
// leaving it without a holder. A value that we do not know counts as the longest.
func keepingOf(obj *extensionsv1alpha1.Bastion) keeping {
	switch stored := keeping(obj.Annotations[annotationKeep]); {
	case stored == untilNextRun, stored == notKept && holderOf(obj) == "":
		return untilNextRun
	case stored == notKept:
		return notKept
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
	if a == notKept || b == untilRemoved {
		return b
	}
	return a
}

// keeping returns what Keep asks for.
func (o Options) keeping() keeping {
	switch {
	case !o.Keep:
		return notKept
	case o.Guest:
		return untilRemoved
	}
	return untilNextRun
}

// keepingAfterDeploy returns how a Bastion that this run found, or has replaced,
// is kept from here on.
func (o Options) keepingAfterDeploy(found keeping) keeping {
	if found == untilNextRun && !o.Guest {
		found = notKept
	}
	return longer(found, o.keeping())
}
