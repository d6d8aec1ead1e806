package handover

import (
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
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

// validate takes a clone, in which a nil pointer among the Companions is nil.
func (c Config) validate() error {
	var problems []string
	check := func(wrong bool, field, problem string) {
		if wrong {
			problems = append(problems, field+": "+problem)
		}
	}
	worker := c.Bootstrap.Worker
	named := worker != nil && worker.Name != "" && worker.Namespace != ""
	place := func(field string, obj client.Object) {
		if named {
			problem := misplaced(obj, worker.Namespace)
			check(problem != "", field, problem)
		}
	}
	check(c.Bootstrap.Client == nil, "Bootstrap.Client", "is required")
	check(!named, "Bootstrap.Worker", "is required, with a name and a namespace")
	check(slices.Contains(c.Bootstrap.SSH.Signers, nil), "Bootstrap.SSH.Signers", "holds nil")
	check(named && c.Bootstrap.SSH.User != "" && !userName.MatchString(c.Bootstrap.SSH.User) && generatesUserData(worker),
		"Bootstrap.SSH.User", "is no name that the generated user data can create")
	for i, obj := range c.Companions {
		field := fmt.Sprintf("Companions[%d]", i)
		if check(!isCompanion(obj), field, "must be a Namespace, Cluster, Secret or ConfigMap"); isCompanion(obj) {
			place(field, obj)
			check(slices.IndexFunc(c.Companions, sameAs(obj)) < i, field, await.Name(obj)+" is there twice")
		}
	}
	if r := c.Infrastructure; r != nil {
		place("Infrastructure", r)
		check(r.Spec.Type == "", "Infrastructure.Spec.Type", "is required")
	}
	if r := c.DNSRecord; r != nil {
		place("DNSRecord", r)
		check(r.Spec.Type == "", "DNSRecord.Spec.Type", "is required")
		check(r.Spec.Name == "", "DNSRecord.Spec.Name", "is required")
		check(len(r.Spec.Values) > 0 && r.Spec.RecordType == "", "DNSRecord.Spec.RecordType", "is required beside values")
	}
	for i, task := range c.Init.Before {
		check(task.Name == "" || task.Run == nil || task.Timeout < 0, fmt.Sprintf("Init.Before[%d]", i), "needs a Name, a Run and no negative Timeout")
	}
	for i, pair := range c.Init.Env {
		check(strings.Index(pair, "=") < 1, fmt.Sprintf("Init.Env[%d]", i), "is not NAME=value")
	}
	check(len(c.Init.Command) > 0 && c.Init.Command[0] == "", "Init.Command", "names no program")
	check(c.Init.Timeout < 0, "Init.Timeout", "is negative")
	check(c.Timeout < 0, "Timeout", "is negative")
	if len(problems) > 0 {
		return fmt.Errorf("%w:\n  %s", ErrInvalidConfig, strings.Join(problems, "\n  "))
	}
	return nil
}
