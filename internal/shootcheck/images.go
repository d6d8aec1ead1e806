package shootcheck

import (
	"encoding/json"
	"slices"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"k8s.io/utils/ptr"

	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

// A CloudProfile lists each image twice: for Gardener, and in its providerConfig with the
// cloud's ID. Gardener's admission reads only the first list.

// providerImage is an item of the second list, in the form that all clouds share.
type providerImage struct {
	Name     string
	Versions []providerImageVersion
}

type providerImageVersion struct {
	Version string
	// Regions is empty on a cloud whose images are global.
	Regions []providerImageRegion
	// Image serves the regions that are not listed.
	Image string
}

type providerImageRegion struct{ Name string }

func (v providerImageVersion) serves(region string) bool {
	return len(v.Regions) == 0 || v.Image != "" || slices.Contains(v.Regions, providerImageRegion{region})
}

// checkImages refuses a pool whose image the extension would not find.
func (c *checker) checkImages(shoot *gardencorev1beta1.Shoot) {
	profile, at := find(c.objects, func(*gardencorev1beta1.CloudProfile) bool { return true })
	if c.hasBlanks || profile == nil || profile.Spec.ProviderConfig == nil || cloud.Of(shoot.Spec.Provider.Type).Type == "" {
		return
	}
	var config struct{ MachineImages []providerImage }
	if json.Unmarshal(profile.Spec.ProviderConfig.Raw, &config) != nil || len(config.MachineImages) == 0 {
		return // checkConfigs has said why
	}
	for _, pool := range shoot.Spec.Provider.Workers {
		want := ptr.Deref(pool.Machine.Image, gardencorev1beta1.ShootMachineImage{})
		version := ptr.Deref(want.Version, "")
		// Admission completes an image that is not given in full.
		listed := slices.ContainsFunc(profile.Spec.MachineImages, func(image gardencorev1beta1.MachineImage) bool {
			return image.Name == want.Name && slices.ContainsFunc(image.Versions, func(v gardencorev1beta1.MachineImageVersion) bool { return v.Version == version })
		})
		mapped := slices.ContainsFunc(config.MachineImages, func(image providerImage) bool {
			return image.Name == want.Name && slices.ContainsFunc(image.Versions, func(v providerImageVersion) bool {
				return v.Version == version && v.serves(shoot.Spec.Region)
			})
		})
		if listed && !mapped {
			c.refuse(at, "spec.providerConfig.machineImages lacks %s %s for the region %s, which the pool %s needs: add it",
				safetext.Word(want.Name), safetext.Word(version), safetext.Word(shoot.Spec.Region), safetext.Word(pool.Name))
		}
	}
}
