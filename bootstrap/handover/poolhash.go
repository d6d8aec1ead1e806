package handover

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/utils/ptr"
)

// gardenadm init derives a Worker from the Shoot, and an extension replaces the
// machines of each pool whose hash has changed. That hash is made of the pool's
// nodeAgentSecretName, and of whatever other fields the extension adds.
//
// So we compare those other fields with the Shoot, and compute the name from the
// Shoot to compare it too. The computed name is never written anywhere: if we
// compute it differently from Gardener, the run is refused. test/interop checks both
// comparisons against Gardener's own code.

// checkAgentName may be among [Init.SkipChecks], for a gardenadm that computes other names.
const checkAgentName = "node-agent-name"

// derivedPool is a pool as init will derive it from the Shoot.
type derivedPool struct {
	gardencorev1beta1.Worker
	kubernetes *version.Version // nil if the Shoot does not say
	kubelet    *gardencorev1beta1.KubeletConfig
	// localDNS says that node-local DNS is on, in a way that counts for the hash.
	localDNS bool
}

// derivePool returns false if the Shoot has no pool of that name.
func derivePool(shoot *gardencorev1beta1.Shoot, name string) (derivedPool, bool) {
	shoot = shoot.DeepCopy()
	gardencorev1beta1.SetObjectDefaults_Shoot(shoot)
	spec := shoot.Spec
	i := slices.IndexFunc(spec.Provider.Workers, func(w gardencorev1beta1.Worker) bool { return w.Name == name })
	if i < 0 {
		return derivedPool{}, false
	}
	p := derivedPool{Worker: spec.Provider.Workers[i]}
	own := ptr.Deref(p.Kubernetes, gardencorev1beta1.WorkerKubernetes{})
	p.kubernetes = minorOf(ptr.Deref(own.Version, spec.Kubernetes.Version))
	p.kubelet = cmp.Or(own.Kubelet, withDefaultReservations(spec.Kubernetes.Kubelet))
	if system := spec.SystemComponents; system != nil && system.NodeLocalDNS != nil && system.NodeLocalDNS.Enabled && p.kubernetes != nil {
		proxy := ptr.Deref(spec.Kubernetes.KubeProxy, gardencorev1beta1.KubeProxyConfig{})
		ipvs := ptr.Deref(proxy.Enabled, false) && ptr.Deref(proxy.Mode, "") == gardencorev1beta1.ProxyModeIPVS
		p.localDNS = ipvs || p.kubernetes.LessThan(version.MajorMinor(1, 34))
	}
	return p, true
}

// minorOf returns nil for a text that names no minor version.
func minorOf(text string) *version.Version {
	parsed, err := version.ParseGeneric(text)
	if err != nil {
		return nil
	}
	return version.MajorMinor(parsed.Major(), parsed.Minor())
}

// withDefaultReservations fills in what Gardener's admission reserves for the kubelet.
func withDefaultReservations(kubelet *gardencorev1beta1.KubeletConfig) *gardencorev1beta1.KubeletConfig {
	filled := ptr.Deref(kubelet, gardencorev1beta1.KubeletConfig{})
	reserved := ptr.Deref(filled.KubeReserved, gardencorev1beta1.KubeletConfigReserved{})
	reserved.CPU = cmp.Or(reserved.CPU, new(resource.MustParse("80m")))
	reserved.Memory = cmp.Or(reserved.Memory, new(resource.MustParse("1Gi")))
	reserved.PID = cmp.Or(reserved.PID, new(resource.MustParse("20k")))
	filled.KubeReserved = &reserved
	return &filled
}

// whyReplaced names a difference between pool and p for which the extension would
// replace or delete machines, or returns "". The caller has compared the machine
// image.
func (p derivedPool) whyReplaced(pool extensionsv1alpha1.WorkerPool, verifyName bool) string {
	strategy := ptr.Deref(p.UpdateStrategy, gardencorev1beta1.AutoRollingUpdate)
	inPlace := strategy != gardencorev1beta1.AutoRollingUpdate
	// A pool that is updated in place has these two in its hash, and not in its name.
	otherVersion := (inPlace || pool.KubernetesVersion != nil) && !reflect.DeepEqual(minorOf(ptr.Deref(pool.KubernetesVersion, "")), p.kubernetes)
	otherKubelet := (inPlace || pool.KubeletConfig != nil) && !slices.Equal(kubeletInputs(pool.KubeletConfig), kubeletInputs(p.kubelet))
	switch {
	case p.kubernetes == nil:
		return "has no minor Kubernetes version in the Shoot, so init may choose any"
	case ptr.Deref(pool.UpdateStrategy, gardencorev1beta1.AutoRollingUpdate) != strategy:
		return "has another updateStrategy than in the Shoot" + both(pool.UpdateStrategy, strategy)
	case pool.MachineType != p.Machine.Type:
		return "has another machine type than in the Shoot" + both(pool.MachineType, p.Machine.Type)
	case len(p.Zones) > 0 && (len(pool.Zones) > len(p.Zones) || !slices.Equal(pool.Zones, p.Zones[:len(pool.Zones)])):
		return "does not start with the zones that it has in the Shoot" + both(pool.Zones, p.Zones)
	case pool.Minimum > p.Maximum:
		return "has more machines than the Shoot allows it" + both(pool.Minimum, p.Maximum)
	case !p.hasVolumesOf(pool):
		return "has other volumes than in the Shoot" + both([]any{pool.Volume, pool.DataVolumes}, []any{p.Volume, p.DataVolumes})
	case !sameJSON(pool.ProviderConfig, p.ProviderConfig):
		return "has another providerConfig than in the Shoot"
	case otherVersion:
		return "has another minor Kubernetes version than in the Shoot" + both(pool.KubernetesVersion, p.kubernetes.String())
	case otherKubelet:
		return "has other kubelet settings than in the Shoot" + both(kubeletInputs(pool.KubeletConfig), kubeletInputs(p.kubelet))
	case verifyName && *pool.NodeAgentSecretName != p.agentName(pool.MachineImage, inPlace):
		return fmt.Sprintf("has the nodeAgentSecretName %q, which Gardener did not compute from this Shoot", *pool.NodeAgentSecretName)
	}
	return ""
}

// both shows a pool's value beside the Shoot's. It is not for a providerConfig, which may hold a secret.
func both[W, S any](inWorker W, inShoot S) string {
	worker, _ := json.Marshal(inWorker) // API types always can be
	shoot, _ := json.Marshal(inShoot)
	return fmt.Sprintf(" (%s in the Worker, %s in the Shoot)", worker, shoot)
}

func (p derivedPool) hasVolumesOf(pool extensionsv1alpha1.WorkerPool) bool {
	var root *extensionsv1alpha1.Volume
	if v := p.Volume; v != nil {
		root = &extensionsv1alpha1.Volume{Name: v.Name, Type: v.Type, Size: v.VolumeSize, Encrypted: v.Encrypted}
	}
	var data []extensionsv1alpha1.DataVolume
	for _, v := range p.DataVolumes {
		data = append(data, extensionsv1alpha1.DataVolume{Name: v.Name, Type: v.Type, Size: v.VolumeSize, Encrypted: v.Encrypted})
	}
	return equality.Semantic.DeepEqual(root, pool.Volume) && equality.Semantic.DeepEqual(data, pool.DataVolumes)
}

func sameJSON(a, b *runtime.RawExtension) bool {
	var left, right object
	return convert(a, &left) == nil && convert(b, &right) == nil && reflect.DeepEqual(left, right)
}

// agentName returns the nodeAgentSecretName that fits p.
func (p derivedPool) agentName(image extensionsv1alpha1.MachineImage, inPlace bool) string {
	name := "gardener-node-agent-" + p.Name
	if inPlace {
		return name
	}
	inputs := []string{p.kubernetes.String(), p.Machine.Type, image.Name + image.Version}
	if p.Volume != nil {
		inputs = append(append(inputs, p.Volume.VolumeSize), ifSet(p.Volume.Type)...)
	}
	if p.CRI != nil {
		inputs = append(inputs, string(p.CRI.Name))
	}
	if p.localDNS {
		inputs = append(inputs, "node-local-dns")
	}
	digest := sha256.New()
	for _, input := range append(inputs, kubeletInputs(p.kubelet)...) {
		fmt.Fprintf(digest, "%x", sha256.Sum256([]byte(input)))
	}
	return fmt.Sprintf("%s-%.8x", name, digest.Sum(nil))
}

// kubeletInputs returns the kubelet's settings that count for the hash.
func kubeletInputs(kubelet *gardencorev1beta1.KubeletConfig) (inputs []string) {
	if kubelet == nil {
		return nil
	}
	if r := kubelet.KubeReserved; r != nil {
		inputs = append(inputs, strings.Join([]string{r.CPU.String(), r.Memory.String(), r.PID.String(), r.EphemeralStorage.String()}, "-"))
	}
	if e := kubelet.EvictionHard; e != nil {
		var limits []string
		for _, limit := range []*string{e.ImageFSAvailable, e.ImageFSInodesFree, e.MemoryAvailable, e.NodeFSAvailable, e.NodeFSInodesFree} {
			limits = append(limits, ptr.Deref(limit, ""))
		}
		inputs = append(inputs, strings.Join(limits, "-"))
	}
	return append(inputs, ifSet(kubelet.CPUManagerPolicy)...)
}

func ifSet(value *string) []string {
	if value == nil {
		return nil
	}
	return []string{*value}
}

// keepsImage reports whether init is sure to give a pool the image that it has.
// Gardener's admission completes a version that is short or missing. That leaves
// no doubt if it has already done so in admitted, or if the profile has no other.
func keepsImage(have extensionsv1alpha1.MachineImage, want, admitted *gardencorev1beta1.ShootMachineImage, profile *gardencorev1beta1.CloudProfile) bool {
	exact := &gardencorev1beta1.ShootMachineImage{Name: have.Name, Version: &have.Version}
	isExact := func(image *gardencorev1beta1.ShootMachineImage) bool {
		return image != nil && image.Name == exact.Name && ptr.Equal(image.Version, exact.Version)
	}
	fits := func(name, full string) bool {
		if want == nil {
			return true
		}
		short := ptr.Deref(want.Version, "")
		return name == want.Name && (short == "" || strings.HasPrefix(full, short+"."))
	}
	if isExact(want) {
		return true
	}
	if !fits(have.Name, have.Version) {
		return false
	}
	return isExact(admitted) || !slices.ContainsFunc(profile.Spec.MachineImages, func(image gardencorev1beta1.MachineImage) bool {
		return slices.ContainsFunc(image.Versions, func(v gardencorev1beta1.MachineImageVersion) bool {
			return fits(image.Name, v.Version) && (image.Name != have.Name || v.Version != have.Version)
		})
	})
}

// rotates reports whether the Shoot's status records a rotation of the CAs or of the
// service account key. The time of such a rotation is part of every pool's hash.
func rotates(shoot *gardencorev1beta1.Shoot) bool {
	if shoot.Status.Credentials == nil || shoot.Status.Credentials.Rotation == nil {
		return false
	}
	rotation := shoot.Status.Credentials.Rotation
	return rotation.CertificateAuthorities != nil || rotation.ServiceAccountKey != nil
}
