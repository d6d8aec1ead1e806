package handover

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/localfile"
)

// misplaced says why obj does not belong to a Worker in namespace, if so.
func misplaced(obj client.Object, namespace string) string {
	switch {
	case obj.GetName() == "":
		return await.Kind(obj) + " has no name"
	case clusterScoped(obj) && obj.GetName() != namespace:
		return fmt.Sprintf("%s must be named like the Worker's namespace, %q", await.Name(obj), namespace)
	case !clusterScoped(obj) && obj.GetNamespace() != "" && obj.GetNamespace() != namespace:
		return fmt.Sprintf("%s must be in the Worker's namespace, %q", await.Name(obj), namespace)
	}
	return ""
}

// Validate finds what [Steps.Preflight] would refuse without asking a cluster. It
// needs no Client, and does not call Prepare.
func (c Config) Validate() error {
	c = c.clone()
	if faults := c.faults(); len(faults) > 0 {
		return faults.Err(ErrInvalidConfig)
	}
	c.setDefaults()
	c.useGeneratedUserData()
	cluster := &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: c.Bootstrap.Worker.Namespace}}
	if i := slices.IndexFunc(c.Companions, sameAs(cluster)); i >= 0 {
		cluster = c.Companions[i].(*extensionsv1alpha1.Cluster)
	}
	return errors.Join(c.Bootstrap.Validate(), c.checkFiles(), c.checkForGardenadm(cluster), c.checkPoolsForInit(cluster))
}

// checkPoolsForInit passes if the Shoot is not known yet.
func (c Config) checkPoolsForInit(cluster *extensionsv1alpha1.Cluster) error {
	if cluster.Spec.Shoot.Raw == nil && cluster.Spec.Shoot.Object == nil {
		return nil
	}
	_, err := c.poolsForInit(cluster)
	return err
}

// faults lists the wrong fields. Call it on a clone: cloning turns a nil pointer
// among the Companions into a nil interface, which is safe to look at.
func (c Config) faults() (list errs.Problems) {
	worker := c.Bootstrap.Worker
	named := worker != nil && worker.Name != "" && worker.Namespace != ""
	place := func(field string, obj client.Object) {
		if named && misplaced(obj, worker.Namespace) != "" {
			list.Field(field, "%s", misplaced(obj, worker.Namespace))
		}
	}
	list.Require(named, "%w: is required, with a name and a namespace", errs.GoOrTool("Bootstrap.Worker", "a Worker"))
	list.Require(!slices.Contains(c.Bootstrap.SSH.Signers, nil), "Bootstrap.SSH.Signers: holds nil")
	if user := c.Bootstrap.SSH.User; named && user != "" && generatesUserData(worker) {
		list.Require(userName.MatchString(user), "%w: is no name that the generated user data can create", errs.GoOrTool("Bootstrap.SSH.User", "--ssh-user"))
	}
	for i, obj := range c.Companions {
		field := fmt.Sprintf("Companions[%d]", i)
		if !isCompanion(obj) {
			list.Field(field, "must be a Namespace, Cluster, Secret or ConfigMap")
			continue
		}
		place(field, obj)
		list.Require(slices.IndexFunc(c.Companions, sameAs(obj)) == i, "%s: %s is there twice", field, await.Name(obj))
	}
	if r := c.Infrastructure; r != nil {
		place("Infrastructure", r)
		list.Require(r.Spec.Type != "", "Infrastructure.Spec.Type: is required")
	}
	if r := c.DNSRecord; r != nil {
		place("DNSRecord", r)
		list.Require(r.Spec.Type != "", "DNSRecord.Spec.Type: is required")
		list.Require(r.Spec.Name != "", "DNSRecord.Spec.Name: is required")
		list.Require(len(r.Spec.Values) == 0 || r.Spec.RecordType != "", "DNSRecord.Spec.RecordType: is required beside values")
	}
	for i, task := range c.Init.Before {
		list.Require(task.Name != "" && task.Run != nil && task.Timeout >= 0, "Init.Before[%d]: needs a Name, a Run and no negative Timeout", i)
	}
	known := append(strings.Fields(checkNames), checkAgentName, checkAPIServer, checkNode)
	for i, task := range c.Init.Checks {
		list.Require(task.Name != "" && task.Run != nil && task.Timeout >= 0, "Init.Checks[%d]: needs a Name, a Run and no negative Timeout", i)
		known = append(known, task.Name)
	}
	for _, name := range c.Init.SkipChecks {
		list.Require(slices.Contains(known, name), "%w: %q is none of %s", errs.GoOrTool("Init.SkipChecks", "--skip-check"), name, strings.Join(known, ", "))
	}
	for i, pair := range c.Init.Env {
		list.Require(strings.Index(pair, "=") > 0, "Init.Env[%d]: is not NAME=value", i)
	}
	program := c.Init.Program()
	command := errs.GoOrTool("Init.Command", "the init command")
	list.Require(c.Init.command()[0] != "", "%w: names no program", command)
	list.Require(c.Init.Binary == "" || path.IsAbs(program), "%w: needs an absolute path, for %w to be uploaded to", command, errs.GoOrTool("Init.Binary", "--init-binary"))
	list.Require(c.Init.Timeout >= 0, "Init.Timeout: is negative")
	list.Require(c.HealthTimeout >= 0, "%w: is negative", errs.GoOrTool("HealthTimeout", "--health-timeout"))
	list.Require(c.Timeout >= 0, "Timeout: is negative")
	return list
}

func (c Config) checkFiles() error {
	var errs []error
	if file := c.KubeconfigFile; file != "" {
		if err := localfile.CheckReplaceable(file); err != nil {
			errs = append(errs, fmt.Errorf("the kubeconfig could not be kept: %w", err))
		}
	}
	if manifests := c.Manifests; manifests != nil {
		if _, err := fs.ReadDir(manifests, "."); err != nil {
			errs = append(errs, fmt.Errorf("read the manifests: %w", err))
		} else if _, err := fs.Stat(manifests, shootStateFile); err == nil && !c.SkipMigration {
			errs = append(errs, fmt.Errorf("the manifests hold a %s, which is the name of the migrated state: remove or rename it", shootStateFile))
		}
	}
	if c.Init.Binary != "" {
		if _, err := os.Stat(c.Init.Binary); err != nil {
			errs = append(errs, fmt.Errorf("find the init program to upload: %w", err))
		}
	}
	return flow.Permanent(errors.Join(errs...))
}
