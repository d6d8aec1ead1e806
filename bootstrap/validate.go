package bootstrap

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/errs"
)

// validator collects what is wrong with a Config, so that one error names it all.
type validator struct{ errs.Problems }

func (v *validator) err() error { return v.Err(ErrInvalidConfig) }

// Validate makes those checks of [Run] that need no cluster, and returns an
// [ErrInvalidConfig] that names every wrong field. Client and SSH.Signers may
// still be unset. It does not call Prepare.
func (c Config) Validate() error {
	var v validator
	v.settings(c.withDefaults())
	v.cloudPools(c.Worker)
	return v.err()
}

// validate checks a Config for Run, or for Attach, which deploys no Worker.
func (c Config) validate(attach, needsKey bool) error {
	var v validator
	if c.Worker != nil || c.Bastion != nil || len(c.Static) == 0 {
		kinds := []runtime.Object{&corev1.Secret{}}
		if c.Worker != nil {
			kinds = append(kinds, &extensionsv1alpha1.Worker{}, &machinev1alpha1.Machine{})
		}
		if c.Bastion != nil {
			kinds = append(kinds, &extensionsv1alpha1.Bastion{})
		}
		if !c.AllowManaged {
			kinds = append(kinds, &appsv1.Deployment{})
		}
		v.client(c, kinds...)
	}
	v.settings(c)
	if needsKey {
		v.signers(c)
	}
	if !attach {
		v.cloudPools(c.Worker)
	}
	return v.err()
}

// settings checks all but the Client and the keys.
func (v *validator) settings(c Config) {
	if c.Worker != nil {
		v.workerName(c.Worker)
		v.workerSpec(c.Worker)
		v.pools(c, c.Worker)
	} else {
		v.Require(len(c.Static) > 0, "%w", errs.GoOrTool("Worker: is required, unless Static lists machines", "--inventory: lists no machine"))
		v.staticPools(c)
	}
	v.machines(c, "Static", c.Static)
	v.bastion(c)
	v.timeouts(c.Timeouts)
}

// staticPools checks Pools for a Config without a Worker.
func (v *validator) staticPools(c Config) {
	for _, pool := range c.Pools {
		known := slices.ContainsFunc(c.Static, func(m Machine) bool { return m.Pool == pool })
		v.Require(known || len(c.Static) == 0, "%w has the pool %q", errs.GoOrTool("Pools: no machine", "--pool: no machine"), pool)
	}
}

func (v *validator) client(c Config, kinds ...runtime.Object) {
	if c.Client == nil {
		v.Field("Client", "is required")
		return
	}
	v.Require(!await.Cached(c.Client), "Client: reads from a cache, as a manager's client does; %s", await.UncachedRemedy)
	var missing []string
	for _, kind := range kinds {
		if _, _, err := c.Client.Scheme().ObjectKinds(kind); err != nil {
			missing = append(missing, await.Kind(kind))
		}
	}
	v.Require(len(missing) == 0, "Client: its scheme lacks %s; call bootstrap.AddToScheme on it", strings.Join(missing, ", "))
}

func (v *validator) name(field, name string, check func(string) []string) {
	v.Require(name != "", "%s: is required", field)
	v.Require(name == "" || len(check(name)) == 0, "%s: %q is not a DNS name in lower case", field, name)
}

func (v *validator) workerName(w *extensionsv1alpha1.Worker) {
	if w == nil {
		v.Field("Worker", "is required")
		return
	}
	v.name("Worker.Name", w.Name, validation.IsDNS1123Subdomain)
	v.name("Worker.Namespace", w.Namespace, validation.IsDNS1123Label)
}

// workerSpec checks what this package relies on; the rest is the cluster's job.
func (v *validator) workerSpec(w *extensionsv1alpha1.Worker) {
	v.Require(w.Spec.Type != "", "Worker.Spec.Type: is required")
	v.Require(len(w.Spec.Pools) > 0, "Worker.Spec.Pools: needs at least one pool")
	for i, pool := range w.Spec.Pools {
		v.Require(pool.Name != "", "Worker.Spec.Pools[%d].Name: is required", i)
		v.Require(pool.Name == "" || slices.Index(poolNames(w), pool.Name) == i, "Worker.Spec.Pools[%d].Name: %q is used twice", i, pool.Name)
		v.Require(pool.Minimum >= 0, "Worker.Spec.Pools[%d].Minimum: is negative", i)
	}
}

// cloudPools checks the fields that the Worker's schema leaves optional and that
// a cloud's extension takes for granted, because Gardener always sets them.
// Without one it panics, or makes no machine.
func (v *validator) cloudPools(w *extensionsv1alpha1.Worker) {
	if w == nil {
		return
	}
	pools := cloud.Of(w.Spec.Type).Pools
	for i, pool := range w.Spec.Pools {
		require := func(field string, set, needed bool) {
			v.Require(set || !needed, "Worker.Spec.Pools[%d].%s: is required by the provider %s", i, field, w.Spec.Type)
		}
		require("NodeTemplate", pool.NodeTemplate != nil, pools.NeedNodeTemplate)
		require("Volume", pool.Volume != nil, pools.NeedVolume)
		require("Zones", len(pool.Zones) > 0, pools.NeedZones)
	}
}

func (v *validator) pools(c Config, w *extensionsv1alpha1.Worker) {
	for _, name := range c.Pools {
		v.Require(slices.Contains(poolNames(w), name), "%w has no pool %q, only %q", errs.GoOrTool("Pools: the Worker", "--pool: the Worker"), name, poolNames(w))
	}
	chosen := chosenPools(w, c.Pools)
	anyMachine := slices.ContainsFunc(chosen, func(pool extensionsv1alpha1.WorkerPool) bool { return pool.Minimum != 0 })
	v.Require(anyMachine || len(chosen) == 0 || len(c.Static) > 0, "Worker.Spec.Pools: every chosen pool has a minimum of 0, so no machine would come")
}

// machines checks a list of machines, and the settings for logging in to them.
func (v *validator) machines(c Config, list string, machines []Machine) {
	seen := map[string]bool{}
	for i, m := range machines {
		// The tool's machines come from an inventory, whose reader has checked names and ports.
		field := fmt.Sprintf("%s[%d]", list, i)
		v.name(field+".Name", m.Name, validation.IsDNS1123Subdomain)
		v.Require(m.Name == "" || !seen[m.Name], "%s.Name: %q is used twice", field, m.Name)
		seen[m.Name] = true
		_, err := c.routeTo(m)
		v.Require(err == nil, "%w: %w", errs.GoOrTool(field+".Addresses", "--inventory"), err)
		v.Require(isPort(m.Port), "%s.Port: %d is no port", field, m.Port)
	}
	v.Require(isPort(c.SSH.Port), "SSH.Port: %d is no port", c.SSH.Port)
	v.Require(c.SSH.DialTimeout >= 0, "SSH.DialTimeout: is negative")
	v.Require(c.Worker != nil || !c.needsKeyStore(machines), "%w: is required without a Worker, beside which the keys would be kept; %w",
		errs.GoOrTool("SSH.HostKeys", "--known-hosts"),
		errs.GoOrTool("use sshtarget.KnownHostsFile, or give each machine a HostKey", "name a file, or give each machine in the inventory a hostKey"))
}

func isPort(port int) bool { return port >= 0 && port <= 65535 }

func (v *validator) signers(c Config) {
	v.Require(len(c.SSH.Signers) > 0, "%w",
		errs.GoOrTool("SSH.Signers: needs at least one key; see sshtarget.ParseKey", "there is no key: name one with --ssh-key or --ssh-agent"))
	for i, signer := range c.SSH.Signers {
		v.Require(signer != nil, "SSH.Signers[%d]: is nil", i)
	}
}

func (v *validator) bastion(c Config) {
	if c.Bastion == nil {
		return
	}
	// New never calls the client, and a missing one is reported elsewhere.
	if _, err := bastion.New(struct{ client.Client }{}, *c.Bastion); err != nil {
		for _, problem := range errors.Unwrap(err).(interface{ Unwrap() []error }).Unwrap() { // New joins its problems
			v.Addf("%w", errs.GoOrTool("Bastion."+problem.Error(), "the Bastion: "+errs.ForTool(problem)))
		}
	}
}

func (v *validator) timeouts(t Timeouts) {
	v.Require(t.Worker >= 0, "Timeouts.Worker: is negative")
	v.Require(t.Machines >= 0, "Timeouts.Machines: is negative")
	v.Require(t.Bastion >= 0, "Timeouts.Bastion: is negative")
	v.Require(t.Login >= 0, "Timeouts.Login: is negative")
	v.Require(t.Cleanup >= 0, "Timeouts.Cleanup: is negative")
}
