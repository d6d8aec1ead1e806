package shootcheck

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	securityv1alpha1 "github.com/gardener/gardener/pkg/apis/security/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/manifest"
)

type purpose string

const (
	forMachines purpose = "the cloud"
	forDNS      purpose = "DNS"
	forBackup   purpose = "the backup"
)

// secretUse is a reference to a Secret, which is written at a place.
type secretUse struct {
	namespace, name string
	at              manifest.Source
	purpose         purpose
	cloud           cloud.Cloud
}

func (u secretUse) names(s *corev1.Secret) bool {
	return s.Namespace == u.namespace && s.Name == u.name
}

func (c *checker) checkCredentials(shoot *gardencorev1beta1.Shoot, at manifest.Source) {
	var checked []secretUse
	for _, use := range secretUses(c.objects, shoot, at) {
		// A Secret that serves several purposes would have its faults listed for each.
		if use.name != "" && !slices.ContainsFunc(checked, func(other secretUse) bool {
			return other.namespace == use.namespace && other.name == use.name && other.cloud.Type == use.cloud.Type
		}) {
			c.checkSecret(use)
			checked = append(checked, use)
		}
	}
}

// secretUses returns them with the strictest first. One has no name if it is not a Secret.
func secretUses(objects []manifest.Manifest, shoot *gardencorev1beta1.Shoot, at manifest.Source) []secretUse {
	machines := secretUse{purpose: forMachines, cloud: cloud.Of(shoot.Spec.Provider.Type)}
	if shoot.Spec.CredentialsBindingName != nil {
		if b, at := find(objects, func(*securityv1alpha1.CredentialsBinding) bool { return true }); b != nil && b.CredentialsRef.Kind == "Secret" {
			machines.namespace, machines.name, machines.at = cmp.Or(b.CredentialsRef.Namespace, b.Namespace), b.CredentialsRef.Name, at
		}
	} else if b, at := find(objects, func(*gardencorev1beta1.SecretBinding) bool { return true }); b != nil { //nolint:staticcheck // deprecated, but Gardener still reads it
		machines.namespace, machines.name, machines.at = cmp.Or(b.SecretRef.Namespace, b.Namespace), b.SecretRef.Name, at
	}
	uses := []secretUse{machines}

	for _, pool := range shoot.Spec.Provider.Workers {
		if pool.ControlPlane == nil || pool.ControlPlane.Backup == nil {
			continue
		}
		backup := pool.ControlPlane.Backup
		if ref := backup.CredentialsRef; ref != nil && ref.Kind == "Secret" {
			uses = append(uses, secretUse{ref.Namespace, ref.Name, at, forBackup, cloud.Of(backup.Provider)})
		}
	}

	for _, provider := range ptr.Deref(shoot.Spec.DNS, gardencorev1beta1.DNS{}).Providers { //nolint:staticcheck // deprecated, but Gardener still reads it
		if !ptr.Deref(provider.Primary, false) { //nolint:staticcheck // as above
			continue
		}
		dns := secretUse{namespace: shoot.Namespace, at: at, purpose: forDNS, cloud: cloud.OfDNS(ptr.Deref(provider.Type, ""))}
		switch ref := provider.CredentialsRef; {
		case ref != nil && ref.Kind == "Secret":
			dns.name = ref.Name
		case ref != nil:
		case provider.SecretName != nil: //nolint:staticcheck // Gardener still reads it
			dns.name = *provider.SecretName //nolint:staticcheck // as above
		default:
			dns.namespace, dns.name = machines.namespace, machines.name
		}
		uses = append(uses, dns)
	}
	return uses
}

func (c *checker) checkSecret(use secretUse) {
	name := fmt.Sprintf("the Secret %s/%s, for %s,", use.namespace, use.name, use.purpose)
	secret, at := find(c.objects, use.names)
	facts := use.cloud.Credentials
	switch {
	case secret == nil:
		c.refuse(use.at, "%s is not among the manifests: add it", name)
		c.report.Incomplete = c.report.Incomplete || use.purpose != forBackup
		return
	case len(facts.Logins) == 0 && use.purpose == forDNS:
		c.doubt("the keys of %s whose provider we do not know", name)
		return
	case len(facts.Logins) == 0, facts.MachinesOnly && use.purpose != forMachines:
		return
	}

	value := func(key string) string {
		text := valueIn(secret, key)
		if text == "" && use.purpose == forDNS {
			return valueIn(secret, facts.ForDNS[key])
		}
		return text
	}
	lacks := func(key string) bool { return value(key) == "" }
	login, missing := nearestLogin(facts.Logins, lacks)
	if len(missing) > 0 {
		c.refuse(at, "%s needs a value for %s", name, strings.Join(missing, ", "))
	}
	if len(facts.Exclusive) > 0 && !slices.ContainsFunc(facts.Exclusive, lacks) {
		c.refuse(at, "%s has %s: remove one", name, strings.Join(facts.Exclusive, " and "))
	}
	for _, key := range login {
		if facts.OneLine && strings.ContainsAny(value(key), "\r\n") {
			c.refuse(at, "%s has a line break in %s: remove it", name, key)
		}
		if text := value(key); strings.HasSuffix(key, ".json") && text != "" && !c.hasBlanks && !json.Valid([]byte(text)) {
			c.refuse(at, "%s has no valid JSON in %s: put the whole file there", name, key)
		}
	}
}

func valueIn(secret *corev1.Secret, key string) string {
	if text, ok := secret.StringData[key]; ok {
		return text
	}
	return string(secret.Data[key])
}

// nearestLogin returns the first of the logins that lack the fewest keys, and those keys.
func nearestLogin(logins [][]string, lacks func(key string) bool) (nearest, missing []string) {
	for _, login := range logins {
		lacking := slices.DeleteFunc(slices.Clone(login), func(key string) bool { return !lacks(key) })
		if nearest == nil || len(lacking) < len(missing) {
			nearest, missing = login, lacking
		}
	}
	return nearest, missing
}
