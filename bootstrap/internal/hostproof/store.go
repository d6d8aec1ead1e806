package hostproof

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// This package keeps its entries in the Secret with the machines' host keys, so that
// a run needs no more RBAC rules. Their names have an underscore, which no machine's
// name has, so the two kinds of entry never collide. Later releases must be able to
// read them.
const (
	storeName                    = "gardenboot-host-keys"
	storeFormat extension.Format = "1"

	secretEntry  = "proof_secret"
	demandPrefix = "proof_due_"
)

// Store is the Secret gardenboot-host-keys, as it was read.
type Store struct{ *corev1.Secret }

// Demand records that some user data contains the secret, so the machines that boot
// from it must prove their host keys.
type Demand struct {
	// ExceptClasses are the MachineClasses that existed before the user data got
	// the secret. Their machines lack it, and so may their replacements: a class
	// gets new user data only when the Worker is next reconciled.
	ExceptClasses []string `json:"exceptClasses,omitempty"`
}

// Read returns the namespace's Store, without a resource version if it does not exist.
func Read(ctx context.Context, c client.Reader, namespace string) (Store, error) {
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: storeName}}
	found, err := await.Find(ctx, c, secret)
	if !found {
		storeFormat.Put(&secret.ObjectMeta)
		return Store{secret}, err
	}
	return Store{secret}, storeFormat.Check(secret)
}

// Write replaces the entries. It is a conflict if they have changed since [Read].
func (s Store) Write(ctx context.Context, c client.Writer, entries map[string][]byte) error {
	changed := s.DeepCopy()
	changed.Data = entries
	switch {
	case maps.EqualFunc(entries, s.Data, bytes.Equal):
		return nil
	case s.ResourceVersion == "":
		return await.Create(ctx, c, changed)
	}
	return await.Patch(ctx, c, changed, s.Secret)
}

// ProofSecret returns the secret, or "" if no user data has needed one.
func (s Store) ProofSecret() Secret { return Secret(s.Data[secretEntry]) }

// HasDemands reports whether any user data is known to carry the secret.
func (s Store) HasDemands() bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(s.Data)), func(name string) bool { return strings.HasPrefix(name, demandPrefix) })
}

// Demand returns the Demand for the user data under key in the named Secret, or nil.
func (s Store) Demand(name, key string) (*Demand, error) {
	entry := DemandEntry(name, key)
	text, found := s.Data[entry]
	if !found {
		return nil, nil
	}
	var demand Demand
	if json.Unmarshal(text, &demand) != nil || s.ProofSecret() == "" {
		return nil, flow.Permanent(fmt.Errorf("%s is damaged in %s or %s; to go on without a proof: %s", await.Name(s.Secret), entry, secretEntry, RemoveCommand(s.Namespace, entry)))
	}
	return &demand, nil
}

// DemandEntry names the entry for the user data under key in the named Secret.
func DemandEntry(name, key string) string {
	entry := demandPrefix + name + "_" + key
	if len(validation.IsConfigMapKey(entry)) > 0 {
		return fmt.Sprintf("%s%x", demandPrefix, sha256.Sum256([]byte(entry)))
	}
	return entry
}

// RemoveCommand returns the command line that removes an entry from the Store.
func RemoveCommand(namespace, entry string) string {
	return fmt.Sprintf(`kubectl -n %s patch secret %s -p '{"data":{"%s":null}}'`, namespace, storeName, entry)
}

// EnsureSecret returns the namespace's secret, which it makes if there is none.
func EnsureSecret(ctx context.Context, c client.Client, namespace string) (secret Secret, err error) {
	err = await.Retry(ctx, func(ctx context.Context) error {
		store, err := Read(ctx, c, namespace)
		if secret = store.ProofSecret(); err != nil || secret != "" {
			return err
		}
		random := make([]byte, 32)
		_, _ = rand.Read(random) // never fails
		secret = Secret(hex.EncodeToString(random))
		entries := map[string][]byte{}
		maps.Copy(entries, store.Data)
		entries[secretEntry] = []byte(secret)
		return store.Write(ctx, c, entries)
	})
	return secret, err
}

// Fill replaces the [Placeholder] in userData's Data, and returns the keys that
// had one. Without any, it asks the cluster nothing.
func Fill(ctx context.Context, c client.Client, userData *corev1.Secret) (keys []string, err error) {
	for key, text := range userData.Data {
		if !bytes.Contains(text, []byte(Placeholder)) {
			continue
		}
		secret, err := EnsureSecret(ctx, c, userData.Namespace)
		if err != nil {
			return nil, err
		}
		userData.Data[key] = bytes.ReplaceAll(text, []byte(Placeholder), []byte(secret.Command()))
		keys = append(keys, key)
	}
	return keys, nil
}

// Require records that the user data under keys in the named Secret carries the
// secret. It must come before the Worker that uses that user data is deployed.
func Require(ctx context.Context, c client.Client, namespace, name string, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	return await.Retry(ctx, func(ctx context.Context) error {
		store, err := Read(ctx, c, namespace)
		if err != nil {
			return err
		}
		inUse, err := classesInUse(ctx, c, namespace)
		if err != nil {
			return err
		}
		lacking, err := store.classesWithoutSecret(ctx, c, inUse)
		if err != nil {
			return err
		}
		entries := map[string][]byte{}
		maps.Copy(entries, store.Data)
		for _, key := range keys {
			except := lacking
			if earlier, err := store.Demand(name, key); err != nil {
				return err
			} else if earlier != nil {
				// A MachineClass that is no longer in use loses its exception. If it is created
				// again, it gets the current user data, which has the secret.
				except = inUse.Intersection(sets.New(earlier.ExceptClasses...))
			}
			if entries[DemandEntry(name, key)], err = json.Marshal(Demand{ExceptClasses: sets.List(except)}); err != nil {
				return err
			}
		}
		return store.Write(ctx, c, entries)
	})
}

// classesWithoutSecret returns those of inUse whose machines may lack the secret.
// That is all of them, unless every pool's user data has the secret already and
// only moves to another Secret.
func (s Store) classesWithoutSecret(ctx context.Context, c client.Reader, inUse sets.Set[string]) (sets.Set[string], error) {
	if inUse.Len() == 0 {
		return inUse, nil
	}
	var workers extensionsv1alpha1.WorkerList
	if err := await.List(ctx, c, &workers, client.InNamespace(s.Namespace)); err != nil || len(workers.Items) != 1 {
		return inUse, err
	}
	excepted := sets.New[string]()
	for _, pool := range workers.Items[0].Spec.Pools {
		demand, err := s.Demand(pool.UserDataSecretRef.Name, pool.UserDataSecretRef.Key)
		if demand == nil {
			return inUse, err
		}
		excepted.Insert(demand.ExceptClasses...)
	}
	return inUse.Intersection(excepted), nil
}

func classesInUse(ctx context.Context, c client.Reader, namespace string) (sets.Set[string], error) {
	var (
		machines    machinev1alpha1.MachineList
		deployments machinev1alpha1.MachineDeploymentList
	)
	for _, list := range []client.ObjectList{&machines, &deployments} {
		if err := await.List(ctx, c, list, client.InNamespace(namespace)); err != nil && !await.KindMissing(err) {
			return nil, err
		}
	}
	classes := sets.New[string]()
	for _, machine := range machines.Items {
		classes.Insert(machine.Spec.Class.Name)
	}
	for _, deployment := range deployments.Items {
		classes.Insert(deployment.Spec.Template.Spec.Class.Name)
	}
	return classes, nil
}
