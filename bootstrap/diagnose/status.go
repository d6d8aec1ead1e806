package diagnose

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/handover"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/cloud"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/internal/safetext"
)

const statusTimeout = 30 * time.Second

// Status is what the bootstrap cluster knows of a bootstrap. Phases, problems and
// the next step are words for a person, and may change between releases.
type Status struct {
	// Namespace is where it was read.
	Namespace string `json:"namespace"`
	// Worker, Phase and LastError are the Worker's name, phase and last error. Empty:
	// there is no Worker.
	Worker    string `json:"worker"`
	Phase     string `json:"phase"`
	LastError string `json:"lastError,omitempty"`
	// Migrated says that the extension no longer manages the Worker's machines.
	Migrated bool `json:"migrated"`
	// Init is how far init had come on InitMachine when a run last saw it.
	// Empty: no machine was chosen yet.
	Init        handover.InitState `json:"init,omitempty"`
	InitMachine string             `json:"initMachine,omitempty"`
	// Resources are the extension resources, machine-controller-manager, and the
	// Secret with the new cluster's kubeconfig, as far as they exist.
	Resources []Resource `json:"resources"`
	// Bastions are those that this module made.
	Bastions []bastion.Info `json:"bastions"`
	// Machines are those of [bootstrap.ListMachines], in its order.
	Machines []Machine `json:"machines"`
	// UnusableMachines have no address yet, have failed or are terminating.
	UnusableMachines []Machine `json:"unusableMachines"`
	// Unread lists the requests that lacked a right or a CRD.
	Unread []string `json:"unread,omitempty"`
	// Problems says what is wrong, with the likeliest cause first.
	Problems []string `json:"problems"`
	// Next is the next step, in terms of the gardenboot tool.
	Next string `json:"next"`
}

// Resource is an object of the handover.
type Resource struct {
	// Kind and Name identify it in the namespace.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Phase is its state, such as "Create Succeeded".
	Phase string `json:"phase"`
	// Ready says that it has done all that it was asked to.
	Ready bool `json:"ready"`
	// Migrated says that its extension no longer manages it.
	Migrated bool `json:"migrated"`
	// LastError is what its controller reports. Empty: nothing.
	LastError string `json:"lastError,omitempty"`
	// Hint is what to check if it stays as it is. Empty: nothing.
	Hint string `json:"hint,omitempty"`
}

// Machine is the part of a [bootstrap.MachineState] that a status shows.
type Machine struct {
	// Name, Pool, Zone, ProviderID and Addresses are as in [bootstrap.Machine].
	Name       string               `json:"name"`
	Pool       string               `json:"pool,omitempty"`
	Zone       string               `json:"zone,omitempty"`
	ProviderID string               `json:"providerID,omitempty"`
	Addresses  []corev1.NodeAddress `json:"addresses"`
	// Phase is machine-controller-manager's, or Terminating once it is deleted.
	Phase string `json:"phase"`
	// LastError describes its last operation, if that failed or is a deletion.
	LastError string `json:"lastError,omitempty"`
}

// ReadStatus reads the state of the bootstrap in namespace, which need not have a
// Worker. With pools, it lists only their machines. It writes nothing, logs in
// nowhere, and gives up after 30 s. Text from the cluster comes as one line,
// without control characters and without what looks like a key, a token or a password.
func ReadStatus(ctx context.Context, c client.Client, namespace string, pools ...string) (Status, error) {
	s, err := readStatus(ctx, c, namespace, pools)
	if err != nil {
		return Status{}, err
	}
	s.clean(newSecrets(namespace))
	return s, nil
}

// readStatus returns the cluster's text as it is. Beside an error it returns what was read before.
func readStatus(ctx context.Context, c client.Client, namespace string, pools []string) (Status, error) {
	s := Status{Namespace: namespace, Resources: []Resource{}, Bastions: []bastion.Info{}, Machines: []Machine{}, UnusableMachines: []Machine{}}
	if c == nil || namespace == "" {
		return s, errors.New("a status needs a client and a namespace")
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	// Without the Workers there is no telling whether this is a bootstrap cluster at all.
	if err := s.readExtensions(ctx, c, &extensionsv1alpha1.WorkerList{}); err != nil {
		return s, err
	}
	if len(s.Resources) > 0 {
		worker := s.Resources[0]
		s.Worker, s.Phase, s.LastError, s.Migrated = worker.Name, worker.Phase, worker.LastError, worker.Migrated
	}
	for _, read := range []func() error{
		func() error { return s.readExtensions(ctx, c, &extensionsv1alpha1.InfrastructureList{}) },
		func() error { return s.readExtensions(ctx, c, &extensionsv1alpha1.OperatingSystemConfigList{}) },
		func() error { return s.readExtensions(ctx, c, &extensionsv1alpha1.DNSRecordList{}) },
		func() error { return s.readBastions(ctx, c) },
		func() error { return s.readController(ctx, c) },
		func() error { return s.readMachines(ctx, c, pools) },
		func() error { return s.readInit(ctx, c) },
	} {
		if err := read(); apierrors.IsForbidden(err) || await.KindMissing(err) {
			s.Unread = append(s.Unread, err.Error())
		} else if err != nil {
			return s, err
		}
	}
	s.judge()
	return s, nil
}

func (s *Status) readExtensions(ctx context.Context, c client.Client, list client.ObjectList) error {
	if err := await.List(ctx, c, list, client.InNamespace(s.Namespace)); err != nil {
		return err
	}
	return meta.EachListItem(list, func(item runtime.Object) error {
		obj := item.(extension.Object)
		verdict := extension.Judge(obj, extension.Baseline{})
		r := Resource{Kind: await.Kind(obj), Name: obj.GetName(), Phase: verdict.Phase, Ready: verdict.Done, Migrated: extension.Migrated(obj), Hint: verdict.Hint}
		// extension.Judge leaves out an error that a newer request may cure. A status shows
		// it all the same.
		if last := obj.GetExtensionStatus().GetLastError(); last != nil {
			r.LastError = last.Description
		}
		if r.Migrated && obj.GetDeletionTimestamp() == nil {
			r.Phase, r.Ready, r.Hint = "Migrate Succeeded", true, "" // its annotation is removed only later
		}
		s.Resources = append(s.Resources, r)
		return nil
	})
}

func (s *Status) readBastions(ctx context.Context, c client.Client) error {
	if err := s.readExtensions(ctx, c, &extensionsv1alpha1.BastionList{}); err != nil {
		return err
	}
	ours, err := bastion.List(ctx, c, s.Namespace)
	s.Bastions = append(s.Bastions, ours...)
	// An irreplaceable Bastion goes on working, although its extension no longer finds the network.
	for _, b := range ours {
		for i, r := range s.Resources {
			if b.Irreplaceable && r.Kind == "Bastion" && r.Name == b.Name && r.Phase != "being deleted" && cloud.Of(b.Type).Bastion.CannotBeMade.Matches(r.LastError) {
				s.Resources[i].LastError, s.Resources[i].Ready = "", true
			}
		}
	}
	return err
}

func (s *Status) readController(ctx context.Context, c client.Client) error {
	deployment := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: constants.DeploymentNameMachineControllerManager}}
	if found, err := await.Find(ctx, c, deployment); !found {
		return err
	}
	wanted, ready := ptr.Deref(deployment.Spec.Replicas, 1), deployment.Status.ReadyReplicas
	r := Resource{Kind: "Deployment", Name: deployment.Name, Phase: fmt.Sprintf("%d of %d pods ready", ready, wanted), Ready: ready >= wanted}
	if wanted == 0 {
		r.Phase = "scaled down"
	}
	s.Resources = append(s.Resources, r)
	return nil
}

func (s *Status) readMachines(ctx context.Context, c client.Client, pools []string) error {
	states, err := bootstrap.ListMachineStates(ctx, c, s.Namespace, pools...)
	for _, state := range states {
		m := Machine{
			Name: state.Name, Pool: state.Pool, Zone: state.Zone, ProviderID: state.ProviderID,
			Addresses: append([]corev1.NodeAddress{}, state.Addresses...), // never null in JSON
			Phase:     state.Phase, LastError: state.LastError,
		}
		if state.Usable {
			s.Machines = append(s.Machines, m)
		} else {
			s.UnusableMachines = append(s.UnusableMachines, m)
		}
	}
	return err
}

func (s *Status) readInit(ctx context.Context, c client.Client) error {
	record, err := handover.ReadRecord(ctx, c, s.Namespace)
	s.Init, s.InitMachine = record.Init, record.Machine
	if err == nil {
		_, err = handover.Kubeconfig(ctx, c, s.Namespace)
	}
	if err == nil {
		s.Resources = append(s.Resources, Resource{Kind: "Secret", Name: "kubeconfig", Phase: "stored", Ready: true})
	} else if !errors.Is(err, handover.ErrNotFound) {
		return err
	}
	return nil
}

// clean makes all text that a controller or a machine wrote safe to show.
func (s *Status) clean(known *secrets) {
	texts := []*string{&s.Phase, &s.LastError, &s.InitMachine, &s.Next}
	for _, list := range [][]string{s.Problems, s.Unread} {
		for i := range list {
			texts = append(texts, &list[i])
		}
	}
	for i := range s.Resources {
		texts = append(texts, &s.Resources[i].Phase, &s.Resources[i].LastError)
	}
	for i := range s.Bastions {
		texts = append(texts, &s.Bastions[i].Phase, &s.Bastions[i].Host, &s.Bastions[i].Holder)
	}
	for _, list := range [][]Machine{s.Machines, s.UnusableMachines} {
		for i, m := range list {
			texts = append(texts, &list[i].Phase, &list[i].LastError, &list[i].ProviderID, &list[i].Zone, &list[i].Pool)
			for j := range m.Addresses {
				texts = append(texts, &m.Addresses[j].Address)
			}
		}
	}
	for _, text := range texts {
		*text = safetext.Text(*text) // first, since a colour can split a secret
		known.recognise(*text)
	}
	for _, text := range texts {
		*text = safetext.Line(known.hide(*text))
	}
}
