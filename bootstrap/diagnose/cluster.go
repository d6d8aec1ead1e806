package diagnose

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
)

func (c *collector) list(ctx context.Context, list client.ObjectList, namespace string) error {
	ctx, cancel := context.WithTimeout(ctx, itemTimeout)
	defer cancel()
	return await.List(ctx, c.Bootstrap.Client, list, client.InNamespace(namespace))
}

func (c *collector) learnClusterSecrets(ctx context.Context) error {
	var list corev1.SecretList
	listErr := c.list(ctx, &list, c.Namespace)
	elsewhere, err := c.credentialsElsewhere(ctx)
	for _, secret := range append(list.Items, elsewhere...) {
		for _, value := range secret.Data {
			c.secrets.add(string(value))
		}
		c.secrets.addWithin(secret.Annotations[corev1.LastAppliedConfigAnnotation]) // earlier values
	}
	return cmp.Or(listErr, err)
}

// credentialsElsewhere returns the cloud's credentials that are not in the namespace.
func (c *collector) credentialsElsewhere(ctx context.Context) (found []corev1.Secret, err error) {
	for _, list := range []client.ObjectList{&extensionsv1alpha1.WorkerList{}, &extensionsv1alpha1.InfrastructureList{}, &extensionsv1alpha1.DNSRecordList{}} {
		_ = c.list(ctx, list, c.Namespace) // gatherObjects lists the failure
		items, _ := meta.ExtractList(list)
		for _, item := range items {
			fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(item)
			ref, _, _ := unstructured.NestedStringMap(fields, "spec", "secretRef")
			if ref["name"] == "" || cmp.Or(ref["namespace"], c.Namespace) == c.Namespace {
				continue
			}
			secret := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: ref["namespace"], Name: ref["name"]}}
			if _, err := await.Find(ctx, c.Bootstrap.Client, &secret); err != nil {
				return found, err
			}
			found = append(found, secret)
		}
	}
	return found, nil
}

func (c *collector) gatherObjects(ctx context.Context) {
	for _, list := range []client.ObjectList{
		&extensionsv1alpha1.InfrastructureList{}, &extensionsv1alpha1.WorkerList{}, &extensionsv1alpha1.DNSRecordList{},
		&extensionsv1alpha1.BastionList{}, &extensionsv1alpha1.OperatingSystemConfigList{},
		&machinev1alpha1.MachineList{}, &machinev1alpha1.MachineSetList{}, &machinev1alpha1.MachineDeploymentList{}, &machinev1alpha1.MachineClassList{},
		&appsv1.DeploymentList{},
	} {
		c.keepObject("objects/"+await.Kind(list)+".json", list, c.list(ctx, list, c.Namespace))
	}
	cluster := &extensionsv1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: c.Namespace}}
	c.keepObject("objects/Cluster.json", cluster, await.Get(ctx, c.Bootstrap.Client, cluster))
}

// keepObject keeps obj without its secret fields, or lists the error of reading it.
func (c *collector) keepObject(name string, obj runtime.Object, readErr error) {
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err := errors.Join(readErr, err); err != nil {
		c.miss(name, err)
		return
	}
	c.strip(fields, "")
	c.keep(name, toJSON(fields))
}

// toJSON leaves < and & as they are, so that a secret with one is still recognised.
func toJSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	_ = encoder.Encode(value) // it came from JSON
	return text.String()
}

// strip hides the secret fields in decoded JSON, and remembers their values so that
// they are hidden in logs too. parent is the key that holds value. Fields are
// matched by name at any depth, because we have no schema for a provider's
// configuration.
func (c *collector) strip(value any, parent string) {
	items, _ := value.([]any)
	for _, item := range items {
		c.strip(item, parent)
	}
	fields, _ := value.(map[string]any)
	delete(fields, "managedFields")
	for key, field := range fields {
		text, isText := field.(string)
		switch name := strings.ToLower(key); {
		case isText && slices.Contains([]string{"userdata", "customdata", "cloudconfig", "data", "content"}, name):
			c.secrets.add(text)
			if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
				c.secrets.add(string(decoded))
			}
		case key == corev1.LastAppliedConfigAnnotation, key == "lastKnownState", parent == "env" && key == "value", parent == "metadata" && key == "value":
			c.secrets.addWithin(text)
		case parent == "status" && key == "state":
			c.secrets.addWithin(toJSON(field))
		default:
			c.strip(field, key)
			continue
		}
		fields[key] = "[hidden]"
	}
}

func (c *collector) gatherPodLogs(ctx context.Context) {
	var all corev1.NamespaceList
	c.miss("the namespaces extension-*", c.list(ctx, &all, ""))
	namespaces := []string{c.Namespace}
	for _, namespace := range all.Items {
		if strings.HasPrefix(namespace.Name, "extension-") {
			namespaces = append(namespaces, namespace.Name)
		}
	}
	if c.Pods == nil {
		c.miss("the controllers' logs", errors.New("Options.Pods is not set"))
	}
	for _, namespace := range namespaces {
		var events corev1.EventList
		err := c.list(ctx, &events, namespace)
		slices.SortStableFunc(events.Items, func(a, b corev1.Event) int { return a.LastTimestamp.Compare(b.LastTimestamp.Time) })
		events.Items = events.Items[max(0, len(events.Items)-500):]
		c.keepObject("objects/Event."+namespace+".json", &events, err)

		var pods corev1.PodList
		c.keepObject("objects/Pod."+namespace+".json", &pods, c.list(ctx, &pods, namespace))
		for _, pod := range pods.Items {
			if c.Pods != nil {
				c.keepPodLogs(ctx, pod)
			}
		}
	}
}

func (c *collector) keepPodLogs(ctx context.Context, pod corev1.Pod) {
	flow.Status(ctx, "reading the logs of Pod "+pod.Name)
	keep := func(container, suffix string, previous bool) {
		c.keepLog(ctx, path.Join("pods", pod.Namespace, pod.Name, container+suffix), func(ctx context.Context, w io.Writer) error {
			options := &corev1.PodLogOptions{Container: container, Previous: previous, TailLines: new(int64(maxLogLines))}
			stream, err := c.Pods.Pods(pod.Namespace).GetLogs(pod.Name, options).Stream(ctx)
			if err != nil {
				return err
			}
			defer stream.Close()
			_, err = io.Copy(w, stream)
			return err
		})
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		keep(container.Name, ".log", false)
	}
	for _, container := range pod.Status.ContainerStatuses {
		if container.RestartCount > 0 {
			keep(container.Name, ".previous.log", true)
		}
	}
}
