// Package rbactest lets a test act as the service account of examples/rbac, so
// that the documented rights are the tested ones.
package rbactest

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/internal/manifest"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
)

const accountName = "gardenboot"

// Read returns the objects of the files, with the shoot's names filled in.
func Read(shoot *landscape.Shoot, files ...string) ([]client.Object, error) {
	names := strings.NewReplacer("WORKER_NAMESPACE", shoot.Namespace, "WORKER_NAME", shoot.Name)
	var objects []client.Object
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		found, err := manifest.Parse(file, []byte(names.Replace(string(text))), scheme.Scheme)
		if err != nil {
			return nil, err
		}
		for _, m := range found {
			objects = append(objects, m.Object)
		}
	}
	return objects, nil
}

// Account is the service account, logged in with a token.
type Account struct {
	// Client knows the kinds of [bootstrap.AddToScheme], and no others.
	Client client.WithWatch
	// Token is for a program of its own, whose requests Denied does not see.
	Token string

	mu     sync.Mutex
	denied []string
}

// Denied returns the requests that were forbidden so far. Their errors may never
// show: a wait that may not watch polls instead.
func (a *Account) Denied() []string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.denied)
}

// Apply creates or replaces the objects, and returns once their rules hold.
func Apply(ctx context.Context, shoot *landscape.Shoot, objects []client.Object) (*Account, error) {
	for _, obj := range objects {
		err := shoot.Client.Create(ctx, obj)
		if apierrors.IsAlreadyExists(err) {
			err = shoot.Client.Update(ctx, obj)
		}
		if err != nil {
			return nil, err
		}
	}
	for _, obj := range objects {
		if err := awaitRules(ctx, shoot, obj); err != nil {
			return nil, err
		}
	}
	return logIn(ctx, shoot)
}

// awaitRules is needed because the API server authorizes from a cache.
func awaitRules(ctx context.Context, shoot *landscape.Shoot, obj client.Object) error {
	var rules []rbacv1.PolicyRule
	switch role := obj.(type) {
	case *rbacv1.Role:
		rules = role.Rules
	case *rbacv1.ClusterRole:
		rules = role.Rules
	}
	for _, rule := range rules {
		for _, verb := range rule.Verbs {
			request := &authorizationv1.ResourceAttributes{Namespace: obj.GetNamespace(), Verb: verb, Group: rule.APIGroups[0]}
			request.Resource, request.Subresource, _ = strings.Cut(rule.Resources[0], "/")
			if len(rule.ResourceNames) > 0 {
				request.Name = rule.ResourceNames[0]
			}
			if err := wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
				review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
					User: "system:serviceaccount:" + shoot.Namespace + ":" + accountName, ResourceAttributes: request,
				}}
				err := shoot.Client.Create(ctx, review)
				return review.Status.Allowed, err
			}); err != nil {
				return fmt.Errorf("wait for the right to %s %s (is %s bound to the account?): %w", verb, rule.Resources[0], obj.GetName(), err)
			}
		}
	}
	return nil
}

func logIn(ctx context.Context, shoot *landscape.Shoot) (_ *Account, err error) {
	var token authenticationv1.TokenRequest
	owner := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: shoot.Namespace, Name: accountName}}
	if err := shoot.Client.SubResource("token").Create(ctx, owner, &token); err != nil {
		return nil, err
	}
	kinds := runtime.NewScheme()
	if err := bootstrap.AddToScheme(kinds); err != nil {
		return nil, err
	}
	account, config := &Account{Token: token.Status.Token}, rest.AnonymousClientConfig(shoot.Config)
	config.BearerToken = token.Status.Token
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return recorder{account, next} })
	account.Client, err = client.NewWithWatch(config, client.Options{Scheme: kinds})
	return account, err
}

type recorder struct {
	account *Account
	next    http.RoundTripper
}

func (r recorder) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.next.RoundTrip(request)
	if err == nil && response.StatusCode == http.StatusForbidden {
		r.account.mu.Lock()
		defer r.account.mu.Unlock()
		r.account.denied = append(r.account.denied, request.Method+" "+request.URL.RequestURI())
	}
	return response, err
}
