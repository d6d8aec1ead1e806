package bastion

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gardenboot/gardenboot/internal/stamp"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	defaultUser    = "gardener"
	defaultPort    = 22
	defaultTimeout = 15 * time.Minute
)

// Options describe a Bastion.
type Options struct {
	// Name and Namespace are the resource's, and Type names the provider
	// extension, such as "aws". All are required; bootstrap fills them from the
	// Worker.
	Name, Namespace, Type string

	// Ingress lists the ranges from which the bastion may be reached. It is
	// required unless DetectedIngress gives an address. The whole internet is
	// admitted only if it is written out as 0.0.0.0/0 or ::/0. A range that the
	// provider cannot take (IPv6 on GCP) is an error.
	Ingress []netip.Prefix

	// DetectedIngress lists addresses that the caller found to be its own. Each
	// is added to Ingress, or dropped if the provider cannot take it.
	DetectedIngress []netip.Addr

	// User is the login that the user data creates. Empty: "gardener".
	User string

	// Port is where the bastion's SSH server is reached. It does not move that
	// server. Zero: 22.
	Port int

	// Via is how the bastion is reached. Nil: directly.
	Via sshtarget.Dialer

	// HostKeys verifies the bastion, and no host key goes into the user data.
	// Nil: a host key is generated, installed by the user data and pinned.
	HostKeys sshtarget.HostKeys

	// Keep makes Close, Abort and Destroy leave the Bastion in place. Deploy
	// still replaces one that it cannot use.
	Keep bool

	// KeepOnFailure makes Abort, and so a failed Open, leave it for a rerun.
	KeepOnFailure bool

	// Guest shares a Bastion that is already there without taking it over: a
	// guest becomes the holder only of one that it creates, and never changes or
	// replaces one that is held. False: Deploy makes this run the holder.
	Guest bool

	// Timeout bounds Deploy and Wait, each; CleanupTimeout bounds the wait for a
	// deletion. Zero: 15 minutes.
	Timeout, CleanupTimeout time.Duration

	// Class is the resource's spec.class. Nil: the extension's default, "shoot".
	Class *extensionsv1alpha1.ExtensionClass

	// ProviderConfig is the resource's spec.providerConfig. Nil: none.
	ProviderConfig *runtime.RawExtension

	// Labels are added to the resource.
	Labels map[string]string
}

var userName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9._-]{0,31}$`)

// validate names every wrong field. Package bootstrap unwraps the list from New.
func (o Options) validate() field.ErrorList {
	var errs field.ErrorList
	checkName := func(name, value string, check func(string) []string) {
		if value == "" {
			errs = append(errs, field.Required(field.NewPath(name), ""))
		} else if problems := check(value); len(problems) > 0 {
			errs = append(errs, field.Invalid(field.NewPath(name), value, problems[0]))
		}
	}
	checkName("Name", o.Name, func(name string) []string {
		if limit := validation.DNS1123SubdomainMaxLength - len(secretPrefix); len(name) > limit {
			return []string{validation.MaxLenError(limit)}
		}
		return validation.IsDNS1123Subdomain(name)
	})
	checkName("Namespace", o.Namespace, validation.IsDNS1123Label)
	if o.Type == "" {
		errs = append(errs, field.Required(field.NewPath("Type"), `name the provider extension, such as "aws"`))
	}
	errs = append(errs, o.validateIngress()...)

	if o.User != "" && !userName.MatchString(o.User) {
		errs = append(errs, field.Invalid(field.NewPath("User"), o.User, "must be at most 32 letters, digits, '.', '_' or '-', and start with a letter or '_'"))
	}
	if o.Port < 0 || o.Port > 65535 {
		errs = append(errs, field.Invalid(field.NewPath("Port"), o.Port, "must be between 1 and 65535, or zero for 22"))
	}
	if o.Timeout < 0 {
		errs = append(errs, field.Invalid(field.NewPath("Timeout"), o.Timeout.String(), "must not be negative"))
	}
	if o.CleanupTimeout < 0 {
		errs = append(errs, field.Invalid(field.NewPath("CleanupTimeout"), o.CleanupTimeout.String(), "must not be negative"))
	}
	if _, err := decodeConfig(o.ProviderConfig); err != nil {
		errs = append(errs, field.Invalid(field.NewPath("ProviderConfig"), field.OmitValueType{}, "must be a JSON object"))
	}
	errs = append(errs, metav1validation.ValidateLabels(o.Labels, field.NewPath("Labels"))...)
	if value, set := o.Labels[stamp.Label]; set && value != stamp.Owner {
		errs = append(errs, field.Forbidden(field.NewPath("Labels").Key(stamp.Label), fmt.Sprintf("is always %q, which marks the Bastion as ours", stamp.Owner)))
	}
	return errs
}

// withDefaults returns a copy that shares nothing that the caller could change.
func (o Options) withDefaults() Options {
	o.Ingress, o.DetectedIngress = o.ingress(), nil
	o.User = cmp.Or(o.User, defaultUser)
	o.Port = cmp.Or(o.Port, defaultPort)
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	o.CleanupTimeout = cmp.Or(o.CleanupTimeout, defaultTimeout)
	o.Labels = maps.Clone(o.Labels)
	if o.Class != nil {
		o.Class = new(*o.Class)
	}
	if config, _ := decodeConfig(o.ProviderConfig); config != nil {
		raw, _ := o.ProviderConfig.MarshalJSON()
		o.ProviderConfig = &runtime.RawExtension{Raw: slices.Clone(raw)}
	} else {
		o.ProviderConfig = nil
	}
	return o
}

// decodeConfig returns a provider configuration in a form that can be compared.
func decodeConfig(config *runtime.RawExtension) (map[string]any, error) {
	if config == nil {
		return nil, nil
	}
	raw, err := config.MarshalJSON()
	if err != nil {
		return nil, err
	}
	var fields map[string]any
	err = json.Unmarshal(raw, &fields)
	return fields, err
}
