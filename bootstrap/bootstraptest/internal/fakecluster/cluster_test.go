package fakecluster

import (
	"context"
	"fmt"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

var _ = Describe("A Cluster", func() {
	var (
		c          client.WithWatch
		controller func(context.Context, client.Client)
	)
	named := metav1.ObjectMeta{Namespace: "ns", Name: "a"}
	BeforeEach(func(ctx SpecContext) {
		scheme := runtime.NewScheme()
		Expect(corev1.AddToScheme(scheme)).To(Succeed())
		Expect(extensionsv1alpha1.AddToScheme(scheme)).To(Succeed())
		Expect(machinev1alpha1.AddToScheme(scheme)).To(Succeed())
		controller = func(context.Context, client.Client) {}
		cluster := New(scheme, func(ctx context.Context, c client.Client) { controller(ctx, c) })
		DeferCleanup(cluster.Close)
		c = cluster.Client()
		Expect(c.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "ns"}})).To(Succeed())
	})
	applyRecord := func(ctx context.Context, name, value string) error {
		return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(&unstructured.Unstructured{Object: map[string]any{
			"apiVersion": "extensions.gardener.cloud/v1alpha1", "kind": "DNSRecord", "metadata": map[string]any{"namespace": "ns", "name": "a"},
			"spec": map[string]any{"type": "local", "secretRef": map[string]any{"name": "s"}, "name": name, "recordType": "A", "values": []any{value}},
		}}), client.FieldOwner("test"))
	}

	It("keeps its rules under server-side apply", func(ctx SpecContext) {
		record := &extensionsv1alpha1.DNSRecord{ObjectMeta: named}
		Expect(applyRecord(ctx, "a.test", "no-address")).To(MatchError(apierrors.IsInvalid, "IsInvalid"))
		Expect(c.Get(ctx, client.ObjectKeyFromObject(record), record)).To(MatchError(apierrors.IsNotFound, "IsNotFound"))

		Expect(applyRecord(ctx, "a.test", "192.0.2.1")).To(Succeed())
		Expect(applyRecord(ctx, "a.test", "192.0.2.2")).To(Succeed())
		Expect(applyRecord(ctx, "b.test", "192.0.2.3")).To(MatchError(ContainSubstring("spec.name: Invalid value: field is immutable")))
		Expect(c.Get(ctx, client.ObjectKeyFromObject(record), record)).To(Succeed())
		Expect(record).To(And(HaveField("Generation", int64(2)), HaveField("UID", Not(BeEmpty())), HaveField("Spec.Values", ConsistOf("192.0.2.2"))))
	})

	It("names every missing field", func(ctx SpecContext) {
		Expect(c.Create(ctx, &extensionsv1alpha1.Bastion{ObjectMeta: named})).To(MatchError(MatchRegexp(`spec\.type.*spec\.userData.*spec\.ingress`)))
	})

	It("wants the confirmation for a whole collection too", func(ctx SpecContext) {
		Expect(applyRecord(ctx, "a.test", "192.0.2.1")).To(Succeed())
		Expect(c.DeleteAllOf(ctx, &extensionsv1alpha1.DNSRecord{}, client.InNamespace("ns"))).To(MatchError(apierrors.IsForbidden, "IsForbidden"))
	})

	It("holds a deletion to its UID", func(ctx SpecContext) {
		secret := &corev1.Secret{ObjectMeta: named}
		Expect(c.Create(ctx, secret)).To(Succeed())
		Expect(c.Delete(ctx, secret, client.Preconditions{UID: new(types.UID("other"))})).To(MatchError(apierrors.IsConflict, "IsConflict"))
		Expect(c.Delete(ctx, secret, client.Preconditions{UID: &secret.UID})).To(Succeed())
	})

	It("shows its controllers every write, and none of their own changes to what they read", func(ctx SpecContext) {
		var seen []string
		controller = func(ctx context.Context, c client.Client) {
			seen = nil
			for _, value := range []string{"old", "old", "old", "new"} {
				var list corev1.SecretList
				Expect(c.List(ctx, &list, client.MatchingLabels{"v": value})).To(Succeed())
				for _, secret := range list.Items {
					seen = append(seen, secret.Labels["v"])
					secret.Labels["v"] = "scribbled"
				}
			}
		}
		secret := &corev1.Secret{ObjectMeta: named}
		secret.Labels = map[string]string{"v": "old"}
		Expect(c.Create(ctx, secret)).To(Succeed())
		Expect(seen).To(HaveExactElements("old", "old", "old"))
		secret.Labels["v"] = "new"
		Expect(c.Update(ctx, secret)).To(Succeed())
		Expect(seen).To(HaveExactElements("new"))
		Expect(c.Delete(ctx, secret)).To(Succeed())
		Expect(seen).To(BeEmpty())
	})

	It("keeps every event for a slow watcher", func(ctx SpecContext) {
		w, err := c.Watch(ctx, &corev1.SecretList{}, client.InNamespace("ns"))
		Expect(err).NotTo(HaveOccurred())
		for i := range 150 {
			Expect(c.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: fmt.Sprint(i)}})).To(Succeed())
		}
		for i := range 150 {
			Expect((<-w.ResultChan()).Object).To(HaveField("Name", fmt.Sprint(i)))
		}
	})
})
