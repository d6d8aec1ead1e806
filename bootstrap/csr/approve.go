package csr

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/identity"
	"github.com/gardenboot/gardenboot/internal/await"
)

const (
	conditionReason = "GardenbootApproved"
	// conflictRetries is how often an approval is retried after a conflict.
	conflictRetries = 5
)

// Approve goes once through the requests that nobody has approved or denied
// yet, oldest first, and returns a Decision for each. A request that stays
// pending is not an error. If an API call fails for one request, Approve goes
// on with the others, and returns the joined errors together with the decisions
// that it made.
func Approve(ctx context.Context, c client.Client, o Options) ([]Decision, error) {
	a, err := newApprover(c, o)
	if err != nil {
		return nil, err
	}
	_, decisions, err := a.pass(ctx, new(passCache))
	return decisions, err
}

// approver holds what is kept from one pass over the requests to the next.
type approver struct {
	client     client.Client
	options    Options
	reported   map[string]Decision // the pending requests, by name
	interfaces interfaceIPs
}

func newApprover(c client.Client, o Options) (*approver, error) {
	if err := o.validate(c); err != nil {
		return nil, fmt.Errorf("approve certificate requests: %w", err)
	}
	return &approver{client: c, options: o, reported: map[string]Decision{}}, nil
}

// pass judges each undecided request. It also returns all requests, with the
// approvals that it made.
func (a *approver) pass(ctx context.Context, known *passCache) ([]certificatesv1.CertificateSigningRequest, []Decision, error) {
	var list certificatesv1.CertificateSigningRequestList
	if err := await.List(ctx, a.client, &list); err != nil {
		return nil, nil, err
	}
	slices.SortFunc(list.Items, func(x, y certificatesv1.CertificateSigningRequest) int {
		return cmp.Or(x.CreationTimestamp.Compare(y.CreationTimestamp.Time), cmp.Compare(x.Name, y.Name))
	})
	var (
		decisions []Decision
		errs      []error
		pending   = map[string]Decision{}
	)
	for i := range list.Items {
		object := &list.Items[i]
		if decided(object) {
			continue
		}
		d, err := a.judge(ctx, object, known)
		if err == nil && d.Approved {
			err = a.approve(ctx, object, d.Reason)
		}
		switch {
		case errors.Is(err, errChanged):
		case err == nil:
			decisions = append(decisions, d)
			a.report(ctx, d)
			if !d.Approved {
				pending[d.Request] = d
			}
		case known.err != nil, ctx.Err() != nil, apierrors.IsForbidden(err) && len(errs) > 0:
			return nil, decisions, errors.Join(append(errs, err)...) // the rest would fail alike
		default:
			errs = append(errs, err)
		}
	}
	a.reported = pending
	return list.Items, decisions, errors.Join(errs...)
}

// report logs a decision and hands it to the Observer. It skips a request that
// is still pending for the same reason as before.
func (a *approver) report(ctx context.Context, d Decision) {
	if a.reported[d.Request] == d && !d.Approved {
		return
	}
	a.reported[d.Request] = d
	logr.FromContextOrDiscard(ctx).Info("Judged a certificate request", "request", d.Request, "approved", d.Approved, "reason", d.Reason)
	if a.options.Observer != nil {
		a.options.Observer(d)
	}
}

var errChanged = errors.New("the request was decided, deleted or replaced meanwhile")

// approve adds the Approved condition. It must never approve anything but the
// request that we checked. So the write is conditional on the resource version,
// and after a conflict it is retried only if the spec is unchanged.
func (a *approver) approve(ctx context.Context, object *certificatesv1.CertificateSigningRequest, message string) error {
	current := object.DeepCopy()
	for attempt := 0; ; attempt++ {
		current.Status.Conditions = append(current.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
			Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue,
			Reason: conditionReason, Message: message, LastUpdateTime: metav1.Now(),
		})
		err := await.Explain("approve", object, a.client.SubResource("approval").Update(ctx, current))
		if err == nil {
			*object = *current
			return nil
		}
		if apierrors.IsConflict(err) && attempt < conflictRetries {
			current = &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: object.Name}}
			err = await.Get(ctx, a.client, current)
		}
		switch {
		case await.Absent(err), err == nil && (decided(current) || !equality.Semantic.DeepEqual(current.Spec, object.Spec)):
			return errChanged
		case err != nil:
			return err
		}
	}
}

func decided(object *certificatesv1.CertificateSigningRequest) bool {
	return len(object.Status.Certificate) > 0 || object.DeletionTimestamp != nil || has(object, certificatesv1.CertificateApproved) ||
		has(object, certificatesv1.CertificateDenied) || has(object, certificatesv1.CertificateFailed)
}

func has(object *certificatesv1.CertificateSigningRequest, t certificatesv1.RequestConditionType) bool {
	return slices.ContainsFunc(object.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) bool { return c.Type == t })
}

// passCache holds what one pass knows of the machines. They are listed only
// when a request needs them.
type passCache struct {
	listed, interfacesRead bool
	err                    error
	machines               []bootstrap.Machine
	ids                    []identity.Identity
}

func (c *passCache) listMachines(ctx context.Context, o Options) error {
	if !c.listed {
		c.listed = true
		c.machines, c.err = o.machines(ctx)
		c.ids = identity.OfAll(c.machines)
	}
	return c.err
}

// other returns a machine other than own that has the name or IP; "" if none.
func (c *passCache) other(own identity.Identity, address string) string {
	for _, id := range c.ids {
		if id.Machine != own.Machine && id.Has(address) {
			return id.Machine
		}
	}
	return ""
}
