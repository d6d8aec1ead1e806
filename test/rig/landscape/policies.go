package landscape

import (
	"context"
	"strings"
	"time"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	admission "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type policy struct {
	name               string
	resources          []string
	on                 admission.OperationType
	condition, message string
}

// policies stand in for gardener-resource-manager's webhooks.
func policies() []policy {
	all := []string{"workers", "bastions", "infrastructures", "dnsrecords"}
	const confirmation = constants.ConfirmationDeletion
	return []policy{
		// Gardener's webhook spares Bastions. Here they need it too, as Gardener's own client sends it.
		{"confirm-deletion", all, admission.Delete,
			`oldObject.metadata.?annotations[?"` + confirmation + `"].orValue("") == "true"`, "must have a " + confirmation + " annotation to delete"},
		{"immutable-type", all, admission.Update, "object.spec.type == oldObject.spec.type", "spec.type: field is immutable"},
		{"immutable-region", []string{"workers", "infrastructures"}, admission.Update, "object.spec.region == oldObject.spec.region", "spec.region: field is immutable"},
		{"immutable-user-data", []string{"bastions"}, admission.Update, "object.spec.userData == oldObject.spec.userData", "spec.userData: field is immutable"},
		{"frozen-spec", all, admission.Update,
			"!has(oldObject.metadata.deletionTimestamp) || object.spec == oldObject.spec", "spec: cannot be changed once deletion has begun"},
		// Last, because enforcePolicies probes it.
		{"ingress", []string{"bastions"}, admission.Create, "size(object.spec.ingress) > 0", "spec.ingress: field is required"},
	}
}

func (l *Landscape) enforcePolicies(ctx context.Context) error {
	group := extensionsv1alpha1.SchemeGroupVersion
	for _, p := range policies() {
		meta := metav1.ObjectMeta{Name: p.name}
		rule := admission.RuleWithOperations{
			Operations: []admission.OperationType{p.on},
			Rule:       admission.Rule{APIGroups: []string{group.Group}, APIVersions: []string{group.Version}, Resources: p.resources},
		}
		err := l.create(ctx,
			&admission.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: admission.ValidatingAdmissionPolicySpec{
				MatchConstraints: &admission.MatchResources{ResourceRules: []admission.NamedRuleWithOperations{{RuleWithOperations: rule}}},
				Validations:      []admission.Validation{{Expression: p.condition, Message: p.message, Reason: new(metav1.StatusReasonForbidden)}},
			}},
			&admission.ValidatingAdmissionPolicyBinding{ObjectMeta: meta, Spec: admission.ValidatingAdmissionPolicyBindingSpec{
				PolicyName: p.name, ValidationActions: []admission.ValidationAction{admission.Deny},
			}},
		)
		if err != nil {
			return err
		}
	}
	// The API server takes up to a second to load them.
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		err := l.Client.Create(ctx, &extensionsv1alpha1.Bastion{
			ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceSystem, Name: "probe"},
			Spec:       extensionsv1alpha1.BastionSpec{UserData: []byte("-"), Ingress: []extensionsv1alpha1.BastionIngressPolicy{}},
		}, client.DryRunAll)
		return err != nil && strings.Contains(err.Error(), "spec.ingress: field is required"), nil
	})
}

func (l *Landscape) create(ctx context.Context, objects ...client.Object) error {
	for _, obj := range objects {
		if err := l.Client.Create(ctx, obj); err != nil {
			return err
		}
	}
	return nil
}
