package bastion

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/netip"
	"regexp"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1validation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/extension"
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

	// Port is the port to connect to. It does not change where the bastion's sshd
	// listens. Zero: 22, or the holder's port if this run has joined another's Bastion.
	Port int

	// Via is how the bastion is reached. Nil: directly.
	Via sshtarget.Dialer

	// HostKeys verifies the bastion's host key. If it is set, no host key goes
	// into the user data. Nil: we generate a host key, install it with the user
	// data, and accept only that key.
	HostKeys sshtarget.HostKeys

	// Keep leaves the Bastion in place when its last user closes, even if that is
	// another run. Deploy still replaces a Bastion that it cannot use, and the
	// new one is kept too.
	//
	// If a guest has set Keep, the Bastion stays until [Remove]. Otherwise it
	// stays until a later run, which is not a guest and does not set Keep, has
	// used and closed it.
	Keep bool

	// KeepOnFailure makes Abort leave the Bastion in place for a rerun. The rerun
	// removes it in the end, unless the rerun is a guest. Abort is called for you
	// when Open fails, when bootstrap.Run fails or is cancelled, and when any
	// task fails in a graph that bootstrap.AddTo has added to. If your own work
	// fails later, call Abort in place of Close.
	KeepOnFailure bool

	// Guest shares a Bastion that is already there without taking it over: a
	// guest never reconfigures or replaces one that another run holds or uses.
	// False: Deploy makes this run the holder.
	Guest bool

	// Timeout limits Deploy, and separately Wait. CleanupTimeout limits the wait
	// for a deletion. Zero: 15 minutes.
	Timeout, CleanupTimeout time.Duration

	// Class is the resource's spec.class. Nil: the extension's default, "shoot".
	Class *extensionsv1alpha1.ExtensionClass

	// ProviderConfig is the resource's spec.providerConfig. Nil: none.
	ProviderConfig *runtime.RawExtension

	// Labels are added to the resource.
	Labels map[string]string
}

var userName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9._-]{0,31}$`)

// validate names every wrong field. Package bootstrap relies on each problem
// starting with the field's name.
func (o Options) validate() errs.Problems {
	var wrong errs.Problems
	longest := validation.DNS1123SubdomainMaxLength - len(secretPrefix)
	wrong.Require(len(o.Name) <= longest && len(validation.IsDNS1123Subdomain(o.Name)) == 0, "Name: %q is not a DNS name in lower case of at most %d characters", o.Name, longest)
	wrong.Require(len(validation.IsDNS1123Label(o.Namespace)) == 0, "Namespace: %q is not a DNS label in lower case", o.Namespace)
	wrong.Require(o.Type != "", `Type: is required; name the provider extension, such as "aws"`)
	wrong = append(wrong, o.validateIngress()...)
	wrong.Require(o.User == "" || userName.MatchString(o.User), "User: %q must be at most 32 letters, digits, '.', '_' or '-', and start with a letter or '_'", o.User)
	wrong.Require(o.Port >= 0 && o.Port <= 65535, "Port: %d must be between 1 and 65535, or zero for 22", o.Port)
	wrong.Require(o.Timeout >= 0, "Timeout: is negative")
	wrong.Require(o.CleanupTimeout >= 0, "CleanupTimeout: is negative")
	_, err := decodeConfig(o.ProviderConfig)
	wrong.Require(err == nil, "ProviderConfig: must be a JSON object")
	for _, err := range metav1validation.ValidateLabels(o.Labels, field.NewPath("Labels")) {
		wrong.Addf("%v", err)
	}
	owner, set := o.Labels[extension.OwnerLabel]
	wrong.Require(!set || owner == extension.Owner, "Labels[%s]: is always %q, which marks the Bastion as ours", extension.OwnerLabel, extension.Owner)
	return wrong
}

// withDefaults returns a copy that shares nothing that the caller could change.
func (o Options) withDefaults() Options {
	o.Ingress, o.DetectedIngress = o.ingress(), nil
	o.User = cmp.Or(o.User, defaultUser)
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	o.CleanupTimeout = cmp.Or(o.CleanupTimeout, defaultTimeout)
	o.Labels = maps.Clone(o.Labels)
	if o.Class != nil {
		o.Class = new(*o.Class)
	}
	o.ProviderConfig = o.ProviderConfig.DeepCopy()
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
