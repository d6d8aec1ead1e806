package bastion

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/extension"
)

// The format version and the annotations that we write on the Bastion and its
// Secret. Later releases must be able to read them.
const (
	format extension.Format = "1"

	annotationHolder = "gardenboot/holder"
	annotationKeep   = "gardenboot/keep"
	annotationUsers  = "gardenboot/users"
	annotationUser   = "gardenboot/user"
	annotationPort   = "gardenboot/port"
)

var (
	// ErrNotOurs says that a Bastion or Secret of the wanted name exists and was
	// not made by this package. It is left as it is.
	ErrNotOurs = errors.New("it was not made by gardenboot")

	// ErrHeld says that a guest cannot use the Bastion, and may not replace it
	// because another run holds or uses it.
	ErrHeld = errors.New("another run holds it")

	// ErrGone says that the Bastion does not exist, is being deleted or was
	// replaced. Trying again does not help: open a new one.
	ErrGone = errors.New("it is gone")
)

// checkOurs returns an error unless obj is ours and in a format that we know.
func checkOurs(obj client.Object) error {
	if !extension.Ours(obj) {
		return fmt.Errorf("%s: %w (it lacks the label %s=%s); choose another name for the Bastion, or delete it yourself",
			await.Name(obj), ErrNotOurs, extension.OwnerLabel, extension.Owner)
	}
	return format.Check(obj)
}

func holderOf(obj *extensionsv1alpha1.Bastion) string { return obj.Annotations[annotationHolder] }

// newHolder returns a unique name for this run. It has the host name and
// process ID, so that a person can find the run.
func newHolder() string {
	host, _ := os.Hostname()
	return fmt.Sprintf("%s/%d/%s", cmp.Or(host, "unknown"), os.Getpid(), strings.ToLower(rand.Text()[:10]))
}

func resourceAt(key client.ObjectKey) *extensionsv1alpha1.Bastion {
	return &extensionsv1alpha1.Bastion{ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}}
}
