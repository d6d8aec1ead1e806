package shootcheck

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/manifest"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

func (c *checker) checkConfigs(shoot *gardencorev1beta1.Shoot, at manifest.Source) {
	provider := shoot.Spec.Provider
	if profile, at := find(c.objects, func(*gardencorev1beta1.CloudProfile) bool { return true }); profile != nil {
		c.checkConfig(at, "spec.providerConfig", profile.Spec.ProviderConfig, provider.Type, "CloudProfileConfig")
	}
	c.checkConfig(at, "spec.provider.infrastructureConfig", provider.InfrastructureConfig, provider.Type, "InfrastructureConfig")
	c.checkConfig(at, "spec.provider.controlPlaneConfig", provider.ControlPlaneConfig, provider.Type, "ControlPlaneConfig")
	for i, pool := range provider.Workers {
		path := fmt.Sprintf("spec.provider.workers[%d]", i)
		c.checkConfig(at, path+".providerConfig", pool.ProviderConfig, provider.Type, "WorkerConfig")
		if pool.ControlPlane != nil && pool.ControlPlane.Backup != nil {
			backup := pool.ControlPlane.Backup
			c.checkConfig(at, path+".controlPlane.backup.providerConfig", backup.ProviderConfig, backup.Provider, "BackupBucketConfig")
		}
	}
}

// checkConfig checks the provider config at path, which may be absent.
func (c *checker) checkConfig(at manifest.Source, path string, raw *runtime.RawExtension, provider, kind string) {
	facts := cloud.Of(provider)
	config := config{checker: c, at: at, cloud: facts, fields: facts.Fields(), release: c.releaseOf(provider)}
	switch {
	case facts.Type == "":
		c.doubt("the provider configs and credentials for %s, which is a provider that we do not know", safetext.Word(provider))
	case raw == nil && len(facts.Required[kind]) > 0:
		c.refuse(at, "%s is missing: add one of kind %s", path, kind)
	case raw == nil:
	case config.fields[kind] == "":
		c.doubt("%s: %s, since provider-%s %s reads none", at.File, path, provider, facts.Version)
	default:
		config.check(raw.Raw, path, kind)
	}
}

// config checks one provider config. Its methods take the path that the user sees,
// and the key, which is that place's path in [cloud.Cloud.Fields].
type config struct {
	*checker
	at      manifest.Source
	cloud   cloud.Cloud
	fields  map[string]cloud.FieldType
	release string // of the extension in the directory, or "" if that is not known
}

// mismatch reports a difference from the release that we know. Another release may
// accept it, and then it is only a doubt. If the release is not known, we refuse
// only what is unlikely to be right in any.
func (c config) mismatch(unlikely bool, format string, args ...any) {
	if c.release == minorRelease(c.cloud.Version) || c.release == "" && unlikely {
		c.refuse(c.at, format, args...)
	} else {
		c.doubt("%s: %s (so says provider-%s %s, but yours may be another release)", c.at.File, fmt.Sprintf(format, args...), c.cloud.Type, c.cloud.Version)
	}
}

func (c config) check(raw []byte, path, kind string) {
	var object map[string]any
	if json.Unmarshal(raw, &object) != nil {
		c.refuse(c.at, "%s must be an object of kind %s", path, kind)
		return
	}
	if object["kind"] != kind {
		c.refuse(c.at, "%s.kind must be %s", path, kind)
	}
	version, _ := object["apiVersion"].(string)
	want := c.cloud.APIVersion()
	group, _, _ := strings.Cut(want, "/")
	if !strings.HasPrefix(version, group+"/") {
		c.refuse(c.at, "%s.apiVersion must be %s", path, want)
	} else if version != want {
		c.mismatch(true, "%s.apiVersion must be %s", path, want)
	}
	c.checkObject(object, path, kind)
}

func (c config) checkValue(value any, path, key string) {
	want := c.fields[key]
	if value == nil || want == cloud.Opaque {
		return
	}
	switch have := typeOf(value); {
	case want == cloud.Text && (have == cloud.Number || have == cloud.Boolean):
		c.mismatch(true, "%s must be text: put it in quotes", path)
		return
	case have != want:
		c.mismatch(true, "%s must be of type %s, not %s", path, want, have)
		return
	}
	switch value := value.(type) {
	case []any:
		for i, item := range value {
			c.checkValue(item, fmt.Sprintf("%s[%d]", path, i), key+"[]")
		}
	case map[string]any:
		c.checkObject(value, path, key)
	}
}

func (c config) checkObject(object map[string]any, path, key string) {
	var meant []string // for each unknown field, the one that it resembles, or ""
	for _, name := range slices.Sorted(maps.Keys(object)) {
		if c.fields[key+"."+name] != "" && !strings.ContainsAny(name, ".[") {
			c.checkValue(object[name], path+"."+name, key+"."+name)
			continue
		}
		similar := c.similarField(object, key, name)
		meant = append(meant, similar)
		if similar != "" {
			c.mismatch(true, "%s has no field %s: did you mean %s?", path, safetext.Word(name), similar)
		} else {
			c.mismatch(false, "%s has no field %s", path, safetext.Word(name))
		}
	}
	for _, required := range c.cloud.Required[key] {
		names := strings.Split(required, "|")
		if !slices.ContainsFunc(names, func(name string) bool { return isSet(object[name]) || slices.Contains(meant, name) }) {
			// In a newer release, a field that we do not know may stand in for it.
			c.mismatch(len(meant) == 0, "%s needs %s", path, strings.Join(names, " or "))
		}
	}
}

// similarField returns the field that object lacks and that name is a misspelling of, or "".
func (c config) similarField(object map[string]any, key, name string) string {
	similar, least := "", min(3, 1+len(name)/3)
	for _, known := range slices.Sorted(maps.Keys(c.fields)) {
		field, below := strings.CutPrefix(known, key+".")
		if _, has := object[field]; !below || has || strings.ContainsAny(field, ".[") {
			continue
		}
		if edits := editDistance(strings.ToLower(name), strings.ToLower(field)); edits < least {
			similar, least = field, edits
		}
	}
	return similar
}

// editDistance counts the bytes that must be added, removed or changed to turn a into b.
func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

func typeOf(value any) cloud.FieldType {
	switch value.(type) {
	case string:
		return cloud.Text
	case float64:
		return cloud.Number
	case bool:
		return cloud.Boolean
	case []any:
		return cloud.List
	default:
		return cloud.Object
	}
}

func isSet(value any) bool {
	list, isList := value.([]any)
	return value != nil && value != "" && (!isList || len(list) > 0)
}
