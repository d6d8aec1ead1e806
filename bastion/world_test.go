package bastion_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"sync"

	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bastion"
)

const (
	namespace  = "shoot--a--b"
	name       = "boot"
	secretName = "gardenboot-bastion-boot"
	holder     = "gardenboot/holder"
	users      = "gardenboot/users"
	operation  = "gardener.cloud/operation"
)

// world is a fake cluster, in which the test plays the extension, and a server.
type world struct {
	raw    client.WithWatch // for the test itself
	client client.WithWatch // recorded, for the code under test
	server *server

	mu     sync.Mutex
	writes []string
	before func(request string) error // may fail or delay a request
}

func newWorld() *world {
	scheme := runtime.NewScheme()
	Expect(errors.Join(corev1.AddToScheme(scheme), extensionsv1alpha1.AddToScheme(scheme))).To(Succeed())
	w := &world{raw: fake.NewClientBuilder().WithScheme(scheme).WithObjectTracker(clienttesting.NewObjectTracker(scheme, nil)).Build(), server: newServer()}
	w.client = interceptor.NewClient(w.raw, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, obj client.Object, opts ...client.GetOption) error {
			return w.request(ctx, "get", obj, func() error { return c.Get(ctx, key, obj, opts...) })
		},
		Create: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.CreateOption) error {
			return w.request(ctx, "create", obj, func() error { return c.Create(ctx, obj, opts...) })
		},
		Patch: func(ctx context.Context, c client.WithWatch, obj client.Object, patch client.Patch, opts ...client.PatchOption) error {
			return w.request(ctx, "patch", obj, func() error { return c.Patch(ctx, obj, patch, opts...) })
		},
		Delete: func(ctx context.Context, c client.WithWatch, obj client.Object, opts ...client.DeleteOption) error {
			if _, is := obj.(*extensionsv1alpha1.Bastion); is && obj.GetAnnotations()["confirmation.gardener.cloud/deletion"] != "true" {
				return errors.New("the deletion is not confirmed")
			}
			return w.request(ctx, "delete", obj, func() error { return c.Delete(ctx, obj, opts...) })
		},
	})
	return w
}

// request heeds the context, which the fake client does not.
func (w *world) request(ctx context.Context, verb string, obj client.Object, do func() error) error {
	request := verb + " " + reflect.TypeOf(obj).Elem().Name()
	w.mu.Lock()
	before := w.before
	w.mu.Unlock()
	if before != nil {
		if err := before(request); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	err := do()
	if err == nil && verb != "get" {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.writes = append(w.writes, request)
	}
	return err
}

func (w *world) intercept(before func(request string) error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.before = before
}

// once runs fn just before the next such request.
func (w *world) once(request string, fn func()) {
	w.intercept(func(seen string) error {
		if seen == request {
			w.intercept(nil)
			fn()
		}
		return nil
	})
}

// written returns the writes since it was last called.
func (w *world) written() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	writes := w.writes
	w.writes = nil
	return writes
}

type change = func(*bastion.Options)

func guest(o *bastion.Options) { o.Guest = true }
func keep(o *bastion.Options)  { o.Keep = true }

func ingress(ranges ...string) change {
	return func(o *bastion.Options) {
		o.Ingress = nil
		for _, r := range ranges {
			o.Ingress = append(o.Ingress, netip.MustParsePrefix(r))
		}
	}
}

func (w *world) options(changes ...change) bastion.Options {
	o := bastion.Options{Name: name, Namespace: namespace, Type: "local", Port: port, Via: w.server}
	for _, change := range slices.Insert(changes, 0, ingress("203.0.113.0/24")) {
		change(&o)
	}
	return o
}

func (w *world) new(changes ...change) *bastion.Bastion {
	GinkgoHelper()
	b, err := bastion.New(w.client, w.options(changes...))
	Expect(err).NotTo(HaveOccurred())
	DeferCleanup(b.Disconnect)
	return b
}

func (w *world) deploy(ctx context.Context, changes ...change) *bastion.Bastion {
	GinkgoHelper()
	b := w.new(changes...)
	Expect(b.Deploy(ctx)).To(Succeed())
	return b
}

func (w *world) open(ctx context.Context, changes ...change) *bastion.Bastion {
	GinkgoHelper()
	b := w.deploy(ctx, changes...)
	w.provide()
	Expect(b.Wait(ctx)).To(Succeed())
	w.written()
	return b
}

// provide does the extension's work, and boots the server.
func (w *world) provide() {
	w.server.boot(w.bastion().Spec.UserData)
	w.edit(succeeded)
}

func succeeded(obj *extensionsv1alpha1.Bastion) {
	delete(obj.Annotations, operation)
	obj.Status.LastError = nil
	obj.Status.Ingress = &corev1.LoadBalancerIngress{IP: "127.0.0.1"}
	obj.Status.LastOperation = &gardencorev1beta1.LastOperation{Type: "Create", State: "Succeeded", Description: "at " + obj.ResourceVersion}
}

func failed(description string, codes ...gardencorev1beta1.ErrorCode) func(*extensionsv1alpha1.Bastion) {
	return func(obj *extensionsv1alpha1.Bastion) {
		delete(obj.Annotations, operation)
		obj.Status.LastOperation = &gardencorev1beta1.LastOperation{Type: "Create", State: "Error"}
		obj.Status.LastError = &gardencorev1beta1.LastError{Description: description, Codes: codes}
	}
}

func finalizer(obj *extensionsv1alpha1.Bastion) {
	obj.Finalizers = []string{"extensions.gardener.cloud/bastion"}
}
func noFinalizer(obj *extensionsv1alpha1.Bastion) { obj.Finalizers = nil }

func (w *world) edit(edit func(*extensionsv1alpha1.Bastion)) {
	GinkgoHelper()
	Eventually(func() error {
		obj := w.bastion()
		if obj == nil {
			return errors.New("there is no Bastion")
		}
		edit(obj)
		return w.raw.Update(context.Background(), obj)
	}).Should(Succeed())
}

func (w *world) bastion() *extensionsv1alpha1.Bastion {
	return find(w.raw, &extensionsv1alpha1.Bastion{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}})
}

func (w *world) secret() *corev1.Secret {
	return find(w.raw, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: secretName}})
}

func (w *world) expectEmpty() {
	GinkgoHelper()
	Expect(w.bastion()).To(BeNil())
	Expect(w.secret()).To(BeNil())
}

// expectOnlyUsersChanged checks that nothing but the list of users was written.
func (w *world) expectOnlyUsersChanged(before *extensionsv1alpha1.Bastion) {
	GinkgoHelper()
	Expect(w.written()).To(HaveEach("patch Bastion"))
	before, now := before.DeepCopy(), w.bastion()
	delete(before.Annotations, users)
	delete(now.Annotations, users)
	now.ResourceVersion = before.ResourceVersion
	Expect(now).To(Equal(before))
}

func find[T client.Object](c client.Reader, obj T) (found T) {
	GinkgoHelper()
	err := c.Get(context.Background(), client.ObjectKeyFromObject(obj), obj)
	Expect(client.IgnoreNotFound(err)).To(Succeed())
	if err == nil {
		found = obj
	}
	return found
}

func cidrs(obj *extensionsv1alpha1.Bastion) []string {
	var cidrs []string
	for _, policy := range obj.Spec.Ingress {
		cidrs = append(cidrs, policy.IPBlock.CIDR)
	}
	return cidrs
}

// reach returns what a tunnel to host answers.
func reach(ctx context.Context, b *bastion.Bastion, host string) (string, error) {
	conn, err := b.DialContext(ctx, "tcp", host+":22")
	if err != nil {
		return "", err
	}
	defer conn.Close()
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

func background(ctx context.Context, fn func(context.Context) error) <-chan error {
	done := make(chan error, 1)
	go func() { done <- fn(ctx) }()
	return done
}

// lines collects what a person would see.
type lines struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lines) add(line string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintln(&l.text, line)
}

func (l *lines) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
