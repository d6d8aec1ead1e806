package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/manifest"
)

// directoryNamespace returns the namespace of --config-dir. A Shoot's directory only has to
// name it: what plan would refuse must not keep anyone from machines that exist.
func (t *tool) directoryNamespace(ctx context.Context) (string, error) {
	if namespace := technicalID(t.cluster.configDir); namespace != "" {
		return namespace, t.cluster.checkNamespace(namespace)
	}
	dir, err := t.loadDirectory(ctx)
	if err != nil {
		return "", err
	}
	return dir.Config.Bootstrap.Worker.Namespace, nil
}

// technicalID returns that of the Shoot in dir. It returns "" unless dir has one Shoot, one
// Project and no Worker.
func technicalID(dir string) string {
	objects, _ := manifest.ReadConfigDir(os.DirFS(dir)) // loadDirectory reports an error
	var shoots []*gardencorev1beta1.Shoot
	var projects []string
	for _, m := range objects {
		switch obj := m.Object.(type) {
		case *extensionsv1alpha1.Worker:
			return ""
		case *gardencorev1beta1.Shoot:
			shoots = append(shoots, obj)
		case *gardencorev1beta1.Project:
			projects = append(projects, obj.Name)
		}
	}
	if len(shoots) != 1 || len(projects) != 1 {
		return ""
	}
	return cmp.Or(shoots[0].Status.TechnicalID, constants.TechnicalIDPrefix+"-"+projects[0]+"--"+shoots[0].Name)
}

// checkNamespace refuses a --namespace that is not the directory's.
func (f *clusterFlags) checkNamespace(ofDirectory string) error {
	if f.namespace != "" && f.namespace != ofDirectory {
		return fmt.Errorf("the Worker in %s has the namespace %q, not %q: leave --namespace out", f.configDir, ofDirectory, f.namespace)
	}
	return nil
}

// unnamedNamespace returns the namespace for a command that has neither --namespace nor
// --config-dir. That is the context's or, if it names none, that of the only Worker.
func (t *tool) unnamedNamespace(ctx context.Context, c client.Client) (string, error) {
	namespace, _, err := loadKubeconfig(t.cluster.kubeconfig, t.cluster.context).Namespace()
	if err != nil || namespace != metav1.NamespaceDefault {
		return namespace, err
	}
	found := workerNamespaces(ctx, c)
	switch {
	case len(found) == 0 || slices.Contains(found, namespace):
		return namespace, nil
	case len(found) > 1:
		return "", fmt.Errorf("the cluster has several Workers: add one of\n  -n %s", strings.Join(found, "\n  -n "))
	case t.deletes:
		return "", fmt.Errorf("this command deletes, so it takes no namespace that you have not named: for the cluster's only Worker, add -n %s", found[0])
	}
	return found[0], nil
}

// workerNamespaces returns none if the Workers cannot be listed. The user may have rights
// in one namespace alone, and the command's own request will report any other cause.
func workerNamespaces(ctx context.Context, c client.Client) (namespaces []string) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	var workers extensionsv1alpha1.WorkerList
	if c.List(ctx, &workers) != nil {
		return nil
	}
	for _, worker := range workers.Items {
		namespaces = append(namespaces, worker.Namespace)
	}
	slices.Sort(namespaces)
	return slices.Compact(namespaces)
}

// deletingInNamespace is inNamespace for a command that deletes. A script that runs
// twice must not find the next Worker once its own is gone.
func (t *tool) deletingInNamespace(run namespaceCommand) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		t.deletes = true
		return t.inNamespace(run)(cmd, args)
	}
}
