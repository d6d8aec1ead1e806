package guard

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// The handover's record is a ConfigMap beside the Worker.
const (
	RecordName                    = "gardenboot-handover"
	RecordFormat extension.Format = "1"
)

// The keys of the record. All but the first three are optional.
const (
	KeyMachine = "machine"
	KeyUID     = "uid"
	KeyInit    = "init"
	// KeyPrepared is there from Steps.PrepareMachine until init starts. It holds a digest of what was prepared.
	KeyPrepared = "prepared"
	// KeyStarting is there while a run is about to start init.
	KeyStarting = "starting"
	// KeyRetryID is the Init.RetryID under which init was last started, and KeyAttempt
	// the number of that attempt.
	KeyRetryID = "retryID"
	KeyAttempt = "attempt"
	// KeyTearDown is there once a tear-down has passed the guard. No init starts after that.
	KeyTearDown = "tearDown"
)

// The values of [KeyInit].
const (
	Pending   = "pending"
	Started   = "started"
	Failed    = "failed"
	Succeeded = "succeeded"
)

// AnnotationInitStarted marks a Worker that is not migrated, but on one of whose
// machines init was started. It protects them if the record is deleted.
const AnnotationInitStarted = "gardenboot/init-started"

// ReadRecord returns the record in namespace, or nil if there is none.
func ReadRecord(ctx context.Context, c client.Reader, namespace string) (*corev1.ConfigMap, error) {
	stored := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: RecordName}}
	if found, err := await.Find(ctx, c, stored); !found {
		return nil, err
	}
	if err := RecordFormat.Check(stored); err != nil {
		return nil, err
	}
	if stored.Data[KeyMachine] == "" || !slices.Contains([]string{Pending, Started, Failed, Succeeded}, stored.Data[KeyInit]) {
		return nil, flow.Permanent(fmt.Errorf("%s is damaged: it needs a machine, and an init of pending, started, failed or succeeded", await.Name(stored)))
	}
	return stored, nil
}
