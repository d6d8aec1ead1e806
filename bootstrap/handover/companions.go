package handover

import (
	"bytes"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	"golang.org/x/crypto/ssh"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/internal/hostproof"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/localfile"
)

const (
	userDataName = "gardenboot-user-data"
	userDataKey  = "userData"
	// keyPlaceholder has the form of machine-controller-manager's placeholders.
	keyPlaceholder = "<<SSH_PUBLIC_KEY>>"
)

//go:embed userdata.sh
var loginScript string

// userName matches the logins that need no quoting in a script or in sudoers.
var userName = regexp.MustCompile(`^[a-z_][a-z0-9_-]{0,31}$`)

// DeployCompanions makes what the Worker needs beside it: the namespace, the SSH
// key pair, the user data and [Config.Companions]. An object that exists gets the
// given contents, and keeps labels and annotations that others have added. The
// Cluster gets Gardener's defaults. One that another writer has made also keeps
// the fields that the given one leaves out.
func (s *Steps) DeployCompanions(ctx context.Context) error {
	ctx, cancel := s.bounded(ctx)
	defer cancel()
	companions := s.config.clone().Companions
	if err := s.addShootUID(ctx, companions); err != nil {
		return err
	}
	var namespace client.Object = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}
	if i := slices.IndexFunc(companions, sameAs(namespace)); i >= 0 {
		namespace = companions[i]
		companions = slices.Delete(companions, i, i+1)
	}
	if err := s.apply(ctx, namespace); err != nil {
		return err
	}

	// The key pair may be among the companions, and user data needs it.
	var userData []*corev1.Secret
	for _, obj := range companions {
		if secret, ok := obj.(*corev1.Secret); ok && usesUserData(s.config.Bootstrap.Worker, secret.Name) {
			userData = append(userData, secret)
		} else if err := s.apply(ctx, obj); err != nil {
			return err
		}
	}
	signers, err := s.ensureSigners(ctx)
	if err != nil {
		return err
	}
	if usesUserData(s.config.Bootstrap.Worker, userDataName) {
		userData = append(userData, s.loginUserData(signers))
	}
	for _, secret := range userData {
		if err := s.applyUserData(ctx, secret, []byte(localfile.KeyLine(signers[0].PublicKey()))); err != nil {
			return err
		}
	}
	return nil
}

// applyUserData fills in the placeholders and writes the user data. If the Worker
// exists and its user data has another SSH key, nothing is written unless
// Bootstrap.Update is set. The new key may be a mistake, and would lock us out of
// the next machine.
func (s *Steps) applyUserData(ctx context.Context, secret *corev1.Secret, key []byte) error {
	secret.Data, secret.StringData = secretData(secret), nil
	for name, value := range secret.Data {
		secret.Data[name] = bytes.ReplaceAll(value, []byte(keyPlaceholder), key)
	}
	proving, err := hostproof.Fill(ctx, s.client, secret)
	if err != nil {
		return err
	}
	hasKey := func(secret *corev1.Secret) bool {
		return slices.ContainsFunc(slices.Collect(maps.Values(secret.Data)), func(value []byte) bool { return bytes.Contains(value, key) })
	}
	if hasKey(secret) && !s.config.Bootstrap.Update {
		current := &corev1.Secret{ObjectMeta: s.meta(secret.Name)}
		err := errors.Join(s.get(ctx, current), s.get(ctx, s.config.Bootstrap.Worker.DeepCopy()))
		if err == nil && !hasKey(current) {
			flow.Status(ctx, await.Name(current)+" keeps its SSH key; an update would change it")
			return nil
		} else if err != nil && !await.Gone(err) {
			return err
		}
	}
	if err := s.apply(ctx, secret); err != nil {
		return err
	}
	return hostproof.Require(ctx, s.client, s.namespace, secret.Name, proving...)
}

func usesUserData(worker *extensionsv1alpha1.Worker, name string) bool {
	return slices.ContainsFunc(worker.Spec.Pools, func(pool extensionsv1alpha1.WorkerPool) bool { return pool.UserDataSecretRef.Name == name })
}

func generatesUserData(worker *extensionsv1alpha1.Worker) bool {
	return usesUserData(worker, "") || usesUserData(worker, userDataName)
}

// loginUserData returns a script, since not every cloud runs cloud-init.
func (s *Steps) loginUserData(signers []ssh.Signer) *corev1.Secret {
	var keys string
	for _, signer := range signers {
		keys += fmt.Sprintf(" '%s'", localfile.KeyLine(signer.PublicKey()))
	}
	script := fmt.Sprintf("#!/bin/sh\nuser='%s'\nset --%s\n\n# With this secret, the machine proves its host key at the first login.\n%s\n\n%s",
		s.config.Bootstrap.SSH.User, keys, hostproof.Placeholder,
		strings.ReplaceAll(loginScript, "\r\n", "\n")) // a checkout on Windows may have changed them
	return &corev1.Secret{ObjectMeta: stamped(s.meta(userDataName)), Data: map[string][]byte{userDataKey: []byte(script)}}
}

func secretData(secret *corev1.Secret) map[string][]byte {
	data := map[string][]byte{}
	maps.Copy(data, secret.Data)
	for key, value := range secret.StringData {
		data[key] = []byte(value)
	}
	return data
}

// apply creates a companion, or updates it if it differs.
func (s *Steps) apply(ctx context.Context, wanted client.Object) error {
	return await.Retry(ctx, func(ctx context.Context) error {
		current := await.Blank(wanted)
		err := await.Get(ctx, s.client, current)
		if err != nil && !await.Absent(err) {
			return err
		}
		before := current.DeepCopyObject()
		copyMetadata(current, wanted)
		if err := copyContents(current, wanted.DeepCopyObject().(client.Object)); err != nil {
			return err
		}
		switch {
		case err != nil:
			return await.Explain("create", wanted, s.client.Create(ctx, current))
		case current.GetDeletionTimestamp() != nil:
			return fmt.Errorf("%s is being deleted: run again when it is gone", await.Name(wanted))
		case equality.Semantic.DeepEqual(before, current):
			return nil
		}
		return await.Explain("update", wanted, s.client.Update(ctx, current))
	})
}

func copyMetadata(to, from client.Object) {
	to.SetLabels(labels.Merge(to.GetLabels(), from.GetLabels()))
	to.SetAnnotations(labels.Merge(to.GetAnnotations(), from.GetAnnotations()))
}

func copyContents(to, from client.Object) error {
	switch to := to.(type) {
	case *corev1.Secret:
		from := from.(*corev1.Secret)
		to.Data, to.Type, to.Immutable = secretData(from), cmp.Or(from.Type, to.Type), cmp.Or(from.Immutable, to.Immutable)
	case *corev1.ConfigMap:
		from := from.(*corev1.ConfigMap)
		to.Data, to.BinaryData, to.Immutable = from.Data, from.BinaryData, cmp.Or(from.Immutable, to.Immutable)
	case *extensionsv1alpha1.Cluster:
		return mergeCluster(to, from.(*extensionsv1alpha1.Cluster))
	}
	return nil
}
