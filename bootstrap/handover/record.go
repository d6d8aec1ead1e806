package handover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/internal/guard"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	recordName = guard.RecordName
	// format is that of the record, the generated key pair and the generated user data.
	format = guard.RecordFormat
)

// InitState says how far init had come when a run last saw it.
type InitState string

// The states of init.
const (
	InitPending   InitState = guard.Pending
	InitStarted   InitState = guard.Started
	InitFailed    InitState = guard.Failed
	InitSucceeded InitState = guard.Succeeded
)

// Record is what the bootstrap cluster remembers of a handover, in the ConfigMap
// gardenboot-handover beside the Worker.
type Record struct {
	// Machine names the chosen machine.
	Machine string
	// UID is that Machine's; empty if it has none.
	UID types.UID
	// Init says how far init has come on it.
	Init InitState

	// retryID is the last [Init.RetryID] that was used. While a run is about to start
	// init under it, starting is the number of that attempt.
	retryID  string
	starting int
}

// ReadRecord returns the Record of the handover in namespace, or [ErrNotFound]
// if no machine was chosen yet.
func ReadRecord(ctx context.Context, c client.Reader, namespace string) (Record, error) {
	var stored *corev1.ConfigMap
	if err := await.Retry(ctx, func(ctx context.Context) (err error) {
		stored, err = guard.ReadRecord(ctx, c, namespace)
		return err
	}); err != nil {
		return Record{}, err
	}
	if stored == nil {
		return Record{}, fmt.Errorf("the record of a chosen machine in the namespace %s: %w", namespace, ErrNotFound)
	}
	return recordOf(stored), nil
}

func recordOf(stored *corev1.ConfigMap) Record {
	starting, _ := strconv.Atoi(stored.Data[guard.KeyAttempt]) // zero if there is none
	return Record{
		Machine: stored.Data[guard.KeyMachine], UID: types.UID(stored.Data[guard.KeyUID]), Init: InitState(stored.Data[guard.KeyInit]),
		retryID: stored.Data[guard.KeyRetryID], starting: starting,
	}
}

// ChooseMachine returns the machine that init runs on. If an earlier run has chosen
// one, that is it. Otherwise it takes the first of machines in the Shoot's control
// plane pool, and records the choice. If the Shoot marks no pool and the Worker has
// several, Bootstrap.Pools must name the one for init. If the recorded machine is
// not among machines, the error is [bootstrap.ErrMachineGone]; no other takes its
// place.
func (s *Steps) ChooseMachine(ctx context.Context, machines []bootstrap.Machine) (bootstrap.Machine, error) {
	machine, _, err := s.choose(ctx, machines)
	if err == nil {
		flow.Status(ctx, machine.Name)
	}
	return machine, err
}

func (s *Steps) choose(ctx context.Context, machines []bootstrap.Machine) (bootstrap.Machine, Record, error) {
	if len(machines) == 0 {
		return bootstrap.Machine{}, Record{}, errors.New("there is no machine to choose: wait for the machines first")
	}
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	var stored *corev1.ConfigMap
	if err := await.Retry(ctx, func(ctx context.Context) (err error) {
		if stored, err = guard.ReadRecord(ctx, s.client, s.namespace); stored != nil || err != nil {
			return err
		}
		first, err := s.firstForInit(ctx, machines)
		if err != nil {
			return err
		}
		stored = &corev1.ConfigMap{ObjectMeta: stamped(s.meta(recordName)), Data: map[string]string{
			guard.KeyMachine: first.Name, guard.KeyUID: string(first.UID), guard.KeyInit: guard.Pending,
		}}
		return await.Explain("create", stored, s.client.Create(ctx, stored))
	}); err != nil {
		return bootstrap.Machine{}, Record{}, err
	}
	record := recordOf(stored)
	i := slices.IndexFunc(machines, func(m bootstrap.Machine) bool { return m.Name == record.Machine && m.UID == record.UID })
	if i < 0 {
		return bootstrap.Machine{}, record, flow.Permanent(fmt.Errorf("%s was chosen for init (%s): %w, replaced or not in the chosen pools. Init on another would found a second cluster; "+
			"if that is what you want: kubectl delete -n %s configmap %s", record.Machine, record.Init, bootstrap.ErrMachineGone, s.namespace, recordName))
	}
	return machines[i], record, nil
}

// chosen returns the one of conn's machines that init runs on.
func (s *Steps) chosen(ctx context.Context, conn *bootstrap.Connector) (bootstrap.Machine, Record, error) {
	if conn == nil || len(conn.Machines()) == 0 {
		return bootstrap.Machine{}, Record{}, bootstrap.ErrNotReady
	}
	return s.choose(ctx, conn.Machines())
}

// connect returns the chosen machine as root. The caller closes it.
func (s *Steps) connect(ctx context.Context, conn *bootstrap.Connector) (*sshtarget.Conn, Record, error) {
	machine, record, err := s.chosen(ctx, conn)
	if err != nil {
		return nil, record, err
	}
	login, err := conn.Connect(ctx, machine.Name)
	if err != nil {
		return nil, record, err
	}
	return login.Sudo(), record, nil
}

// recordInit writes the state of init to the record. It never overwrites a success,
// because a slower run may still report an earlier attempt.
func (s *Steps) recordInit(ctx context.Context, state InitState) error {
	return s.changeRecord(ctx, func(data map[string]string) error {
		if data[guard.KeyInit] != guard.Succeeded {
			data[guard.KeyInit] = string(state)
			delete(data, guard.KeyStarting)
			delete(data, guard.KeyAttempt)
		}
		return nil
	})
}

// errAlreadySucceeded says that another run's init has succeeded meanwhile.
var errAlreadySucceeded = errors.New("init has already succeeded")

// recordStarting notes that init may be running from now on. If we are killed
// before recordInit, only this note stops a tear-down from deleting its machine.
func (s *Steps) recordStarting(ctx context.Context, attempt int) error {
	if err := s.markWorker(ctx); err != nil {
		return err
	}
	return s.changeRecord(ctx, func(data map[string]string) error {
		switch {
		case data[guard.KeyInit] == guard.Succeeded:
			return errAlreadySucceeded
		case data[guard.KeyTearDown] != "":
			return errTearingDown
		}
		data[guard.KeyStarting] = "true"
		if id := s.config.Init.RetryID; id != "" {
			data[guard.KeyRetryID], data[guard.KeyAttempt] = id, strconv.Itoa(attempt)
		}
		delete(data, guard.KeyPrepared)
		return nil
	})
}

var errTearingDown = flow.Permanent(fmt.Errorf("a tear-down of these machines has begun: finish it %w, and then start afresh", errs.GoOrTool("with Destroy", "with down --all")))

// markWorker annotates a Worker that is not migrated, since nothing else on it shows
// that init has started. The annotation protects its machines even if the record is
// deleted.
//
// If the caller has given that Worker an owner, the garbage collector would delete it
// with the owner, and would not ask the guard. So the Namespace becomes an owner too.
func (s *Steps) markWorker(ctx context.Context) error {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	return await.Retry(ctx, func(ctx context.Context) error {
		worker := await.Blank(s.config.Bootstrap.Worker)
		if err := await.Get(ctx, s.client, worker); err != nil || extension.Migrating(worker) {
			return err
		}
		before := worker.DeepCopy()
		metav1.SetMetaDataAnnotation(&worker.ObjectMeta, guard.AnnotationInitStarted, "true")
		if len(worker.OwnerReferences) > 0 {
			namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}
			if err := await.Get(ctx, s.client, namespace); err != nil {
				return err
			}
			if err := controllerutil.SetOwnerReference(namespace, worker, s.client.Scheme()); err != nil {
				return err
			}
		}
		if equality.Semantic.DeepEqual(worker.ObjectMeta, before.ObjectMeta) {
			return nil
		}
		return await.Patch(ctx, s.client, worker, before)
	})
}

// changeRecord calls change again if another run writes the record meanwhile.
func (s *Steps) changeRecord(ctx context.Context, change func(data map[string]string) error) error {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	return await.Retry(ctx, func(ctx context.Context) error {
		stored, err := guard.ReadRecord(ctx, s.client, s.namespace)
		if err != nil {
			return err
		}
		if stored == nil {
			return fmt.Errorf("ConfigMap %s/%s was deleted during the run", s.namespace, recordName)
		}
		before := maps.Clone(stored.Data)
		if err := change(stored.Data); err != nil || maps.Equal(before, stored.Data) {
			return err
		}
		return await.Explain("update", stored, s.client.Update(ctx, stored))
	})
}

// stamped marks an object as ours, in the current format.
func stamped(meta metav1.ObjectMeta) metav1.ObjectMeta {
	format.Put(&meta)
	return meta
}
