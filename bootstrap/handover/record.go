package handover

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/stamp"
	"github.com/gardenboot/gardenboot/sshtarget"
)

const (
	recordName  = "gardenboot-handover"
	keyStarting = "starting"
	// format is that of the record, the generated key pair and the generated user data.
	format stamp.Format = "1"
)

// InitState says how far init had come when a run last saw it.
type InitState string

// The states of init.
const (
	InitPending   InitState = "pending"
	InitStarted   InitState = "started"
	InitFailed    InitState = "failed"
	InitSucceeded InitState = "succeeded"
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
}

// ReadRecord returns the Record of the handover in namespace, or [ErrNotFound]
// if no machine was chosen yet.
func ReadRecord(ctx context.Context, c client.Reader, namespace string) (Record, error) {
	var stored *corev1.ConfigMap
	if err := await.Retry(ctx, func(ctx context.Context) (err error) {
		stored, err = readRecord(ctx, c, namespace)
		return err
	}); err != nil {
		return Record{}, err
	}
	if stored == nil {
		return Record{}, fmt.Errorf("the record of a chosen machine in the namespace %s: %w", namespace, ErrNotFound)
	}
	return recordOf(stored), nil
}

// readRecord returns nil if there is none.
func readRecord(ctx context.Context, c client.Reader, namespace string) (*corev1.ConfigMap, error) {
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: recordName}}
	if found, err := await.Find(ctx, c, stored); !found {
		return nil, err
	}
	if err := format.Check(stored); err != nil {
		return nil, err
	}
	if r := recordOf(stored); r.Machine == "" || !slices.Contains([]InitState{InitPending, InitStarted, InitFailed, InitSucceeded}, r.Init) {
		return nil, fmt.Errorf("%s is damaged: it needs a machine, and an init of pending, started, failed or succeeded", await.Name(stored))
	}
	return stored, nil
}

func recordOf(stored *corev1.ConfigMap) Record {
	return Record{Machine: stored.Data["machine"], UID: types.UID(stored.Data["uid"]), Init: InitState(stored.Data["init"])}
}

// ChooseMachine returns the machine that founds the cluster: the recorded one,
// or else the first of machines, which it records. If the recorded one is not
// among them, the error is [bootstrap.ErrMachineGone]; no other takes its place.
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
		if stored, err = readRecord(ctx, s.client, s.namespace); stored != nil || err != nil {
			return err
		}
		stored = &corev1.ConfigMap{ObjectMeta: stamped(s.meta(recordName)), Data: map[string]string{
			"machine": machines[0].Name, "uid": string(machines[0].UID), "init": string(InitPending),
		}}
		return await.Explain("create", stored, s.client.Create(ctx, stored))
	}); err != nil {
		return bootstrap.Machine{}, Record{}, err
	}
	record := recordOf(stored)
	i := slices.IndexFunc(machines, func(m bootstrap.Machine) bool { return m.Name == record.Machine && m.UID == record.UID })
	if i < 0 {
		return bootstrap.Machine{}, record, fmt.Errorf("%s was chosen for init (%s): %w, replaced or not in the chosen pools. Init on another would found a second cluster; "+
			"if that is what you want: kubectl delete -n %s configmap %s", record.Machine, record.Init, bootstrap.ErrMachineGone, s.namespace, recordName)
	}
	return machines[i], record, nil
}

// chosen is choose among conn's machines.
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

// recordInit notes what the machine has said of init.
func (s *Steps) recordInit(ctx context.Context, state InitState) error {
	return s.changeRecord(ctx, func(data map[string]string) {
		data["init"] = string(state)
		delete(data, keyStarting)
	})
}

// recordStarting notes that init may be running from now on. If we are killed
// before recordInit, that is all that keeps a tear-down from under it.
func (s *Steps) recordStarting(ctx context.Context) error {
	return s.changeRecord(ctx, func(data map[string]string) { data[keyStarting] = "true" })
}

// changeRecord never takes back a success, which a slower run might try.
func (s *Steps) changeRecord(ctx context.Context, change func(data map[string]string)) error {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	return await.Retry(ctx, func(ctx context.Context) error {
		stored, err := readRecord(ctx, s.client, s.namespace)
		if err != nil {
			return err
		}
		if stored == nil {
			return fmt.Errorf("ConfigMap %s/%s was deleted during the run", s.namespace, recordName)
		}
		before := stored.DeepCopy()
		change(stored.Data)
		if recordOf(before).Init == InitSucceeded || maps.Equal(before.Data, stored.Data) {
			return nil
		}
		return await.Explain("update", stored, s.client.Update(ctx, stored))
	})
}

// stamped marks an object as ours, in the current format.
func stamped(meta metav1.ObjectMeta) metav1.ObjectMeta {
	format.Put(&meta)
	return meta
}
