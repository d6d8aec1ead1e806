package bootstrap

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/internal/await"
)

// problems collects what is wrong with a Config, so that one error names it all.
type problems []error

func (p *problems) add(field, format string, args ...any) {
	*p = append(*p, fmt.Errorf("%s: %w", field, fmt.Errorf(format, args...)))
}

func (p *problems) err() error {
	if len(*p) == 0 {
		return nil
	}
	err := fmt.Errorf("%w:", ErrInvalidConfig)
	for _, problem := range *p {
		err = fmt.Errorf("%w\n  %w", err, problem)
	}
	return err
}

// Validate makes those checks of [Run] that need no cluster, and returns an
// [ErrInvalidConfig] that names every wrong field. Client and SSH.Signers may
// still be unset. It does not call Prepare.
func (c Config) Validate() error {
	var p problems
	p.settings(c.withDefaults(), true)
	return p.err()
}

// validate checks a Config for Run or Attach without asking the cluster. Attach
// cannot know the Worker's spec yet, so specKnown is false for its first call.
func (c Config) validate(specKnown bool) error {
	var p problems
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
		p.client(c, kinds...)
	}
	p.settings(c, specKnown)
	p.signers(c)
	return p.err()
}

// settings checks all but the Client and the keys.
func (p *problems) settings(c Config, specKnown bool) {
	switch {
	case c.Worker != nil:
		p.workerName(c.Worker)
		if specKnown {
			p.workerSpec(c.Worker)
			p.pools(c, c.Worker)
		}
	case len(c.Static) == 0:
		p.add("Worker", "is required, unless Static lists machines")
	case len(c.Pools) > 0:
		p.add("Pools", "needs a Worker")
	}
	p.machines(c, "Static", c.Static)
	p.login(c, c.Static)
	p.bastion(c, specKnown)
	p.timeouts(c.Timeouts)
}

func (p *problems) client(c Config, kinds ...runtime.Object) {
	if c.Client == nil {
		p.add("Client", "is required")
		return
	}
	var missing []string
	for _, kind := range kinds {
		if _, _, err := c.Client.Scheme().ObjectKinds(kind); err != nil {
			missing = append(missing, await.Kind(kind))
		}
	}
	if len(missing) > 0 {
		p.add("Client", "its scheme lacks %s; call bootstrap.AddToScheme on it", strings.Join(missing, ", "))
	}
}

func (p *problems) name(field, name string, check func(string) []string) {
	if name == "" {
		p.add(field, "is required")
	} else if len(check(name)) > 0 {
		p.add(field, "%q is not a DNS name in lower case", name)
	}
}

func (p *problems) workerName(w *extensionsv1alpha1.Worker) {
	if w == nil {
		p.add("Worker", "is required")
		return
	}
	p.name("Worker.Name", w.Name, validation.IsDNS1123Subdomain)
	p.name("Worker.Namespace", w.Namespace, validation.IsDNS1123Label)
}

// workerSpec checks what this package relies on; the rest is the cluster's job.
func (p *problems) workerSpec(w *extensionsv1alpha1.Worker) {
	if w.Spec.Type == "" {
		p.add("Worker.Spec.Type", "is required")
	}
	if len(w.Spec.Pools) == 0 {
		p.add("Worker.Spec.Pools", "needs at least one pool")
	}
	names := poolNames(w)
	for i, pool := range w.Spec.Pools {
		field := fmt.Sprintf("Worker.Spec.Pools[%d]", i)
		if pool.Name == "" {
			p.add(field+".Name", "is required")
		} else if slices.Index(names, pool.Name) < i {
			p.add(field+".Name", "%q is used twice", pool.Name)
		}
		if pool.Minimum < 0 {
			p.add(field+".Minimum", "is negative")
		}
	}
}

func (p *problems) pools(c Config, w *extensionsv1alpha1.Worker) {
	before := len(*p)
	for _, name := range c.Pools {
		if names := poolNames(w); !slices.Contains(names, name) {
			p.add("Pools", "the Worker has no pool %q, only %q", name, names)
		}
	}
	chosen := chosenPools(w, c.Pools)
	if len(*p) == before && len(chosen) > 0 && len(c.Static) == 0 &&
		!slices.ContainsFunc(chosen, func(pool extensionsv1alpha1.WorkerPool) bool { return pool.Minimum != 0 }) {
		p.add("Worker.Spec.Pools", "every chosen pool has Minimum 0, so no machine would come")
	}
}

func (p *problems) machines(c Config, list string, machines []Machine) {
	seen := map[string]bool{}
	for i, m := range machines {
		field := fmt.Sprintf("%s[%d]", list, i)
		p.name(field+".Name", m.Name, validation.IsDNS1123Subdomain)
		if m.Name != "" && seen[m.Name] {
			p.add(field+".Name", "%q is used twice", m.Name)
		}
		seen[m.Name] = true
		if _, err := c.target(m); err != nil {
			p.add(field+".Addresses", "%w", err)
		}
		p.port(field+".Port", m.Port)
	}
}

func (p *problems) port(field string, port int) {
	if port < 0 || port > 65535 {
		p.add(field, "%d is no port", port)
	}
}

func (p *problems) signers(c Config) {
	if len(c.SSH.Signers) == 0 {
		p.add("SSH.Signers", "needs at least one key; see sshtarget.ParseKey")
	}
	for i, signer := range c.SSH.Signers {
		if signer == nil {
			p.add(fmt.Sprintf("SSH.Signers[%d]", i), "is nil")
		}
	}
}

func (p *problems) login(c Config, machines []Machine) {
	p.port("SSH.Port", c.SSH.Port)
	p.durations(map[string]time.Duration{"SSH.DialTimeout": c.SSH.DialTimeout})
	if c.Worker == nil && c.needsKeyStore(machines) {
		p.add("SSH.HostKeys", "is required without a Worker, beside which the keys would be kept; "+
			"use sshtarget.KnownHostsFile, or give each machine a HostKey")
	}
}

func (p *problems) bastion(c Config, specKnown bool) {
	if c.Bastion == nil {
		return
	}
	options := *c.Bastion
	if !specKnown && c.Worker != nil && options.Type == "" {
		options.Type = "unknown"
	}
	_, err := bastion.New(c.Client, options) // a missing Client is reported by p.client
	if all, ok := errors.AsType[utilerrors.Aggregate](err); ok {
		for _, wrong := range all.Errors() {
			*p = append(*p, fmt.Errorf("Bastion.%w", wrong))
		}
	}
}

func (p *problems) timeouts(t Timeouts) {
	p.durations(map[string]time.Duration{
		"Timeouts.Worker": t.Worker, "Timeouts.Machines": t.Machines, "Timeouts.Bastion": t.Bastion,
		"Timeouts.Login": t.Login, "Timeouts.Cleanup": t.Cleanup,
	})
}

func (p *problems) durations(fields map[string]time.Duration) {
	for _, field := range slices.Sorted(maps.Keys(fields)) {
		if fields[field] < 0 {
			p.add(field, "is negative")
		}
	}
}
