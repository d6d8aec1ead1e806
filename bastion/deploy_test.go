package bastion_test

import (
	"context"
	"errors"
	"net/http"
	"sync"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/gardenboot/gardenboot/bastion"
	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/sshtarget"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/suite"
)

func config(raw string) change {
	return func(o *bastion.Options) { o.ProviderConfig = &runtime.RawExtension{Raw: []byte(raw)} }
}

var _ = Describe("Deploy", suite.FakeClock, func() {
	var w *world
	BeforeEach(func() { w = newWorld() })
	ownHostKeys := func(o *bastion.Options) { o.HostKeys = sshtarget.Pinned(w.server.imageKey.PublicKey()) }
	aws := func(o *bastion.Options) { o.Type = "aws" }
	same := func(*bastion.Options) {}

	It("writes the keys, then the Bastion, and nothing when repeated", func(ctx SpecContext) {
		b := w.deploy(ctx, config(`{"a":1}`), func(o *bastion.Options) {
			o.Labels, o.Class = map[string]string{"team": "a"}, new(extensionsv1alpha1.ExtensionClassSeed)
		})
		Expect(w.written()).To(Equal([]string{"create Secret", "create Bastion", "patch Secret"}))
		obj := w.bastion()
		Expect(obj.Labels).To(Equal(map[string]string{"team": "a", "app.kubernetes.io/managed-by": "gardenboot"}))
		Expect(obj.Annotations).To(HaveKeyWithValue(operation, "reconcile"))
		Expect(obj.Spec.DefaultSpec).To(Equal(extensionsv1alpha1.DefaultSpec{
			Type: "local", Class: new(extensionsv1alpha1.ExtensionClassSeed), ProviderConfig: &runtime.RawExtension{Raw: []byte(`{"a":1}`)},
		}))
		Expect(w.secret().OwnerReferences).To(ConsistOf(HaveField("UID", obj.UID)))

		Expect(b.Deploy(ctx)).To(Succeed())
		Expect(w.written()).To(BeEmpty())
	}, patience)

	It("puts no host key into the user data when HostKeys is set", func(ctx SpecContext) {
		b := w.open(ctx, ownHostKeys)
		Expect(string(w.bastion().Spec.UserData)).NotTo(ContainSubstring("PRIVATE KEY"))
		Expect(reach(ctx, b, "machine")).To(Equal("machine"))
	}, patience)

	DescribeTable("after a kill reuses what is there", func(ctx SpecContext, killedAt string, rest ...string) {
		w.intercept(func(request string) error {
			if request == killedAt {
				return errors.New("killed")
			}
			return nil
		})
		Expect(w.new().Deploy(ctx) == nil).To(Equal(killedAt == ""))
		w.intercept(nil)
		w.written()
		keys := w.secret().Data

		b := w.deploy(ctx)
		Expect(w.written()).To(Equal(rest))
		Expect(w.secret().Data).To(Equal(keys))
		w.provide()
		Expect(b.Wait(ctx)).To(Succeed())
		Expect(b.Close(ctx)).To(Succeed())
		w.expectEmpty()
	},
		Entry("the keys alone", "create Bastion", "create Bastion", "patch Secret", patience),
		Entry("keys without an owner", "patch Secret", "patch Bastion", "patch Secret", patience),
		Entry("everything", "", "patch Bastion", patience),
	)

	It("takes a ready Bastion over without waking the extension", func(ctx SpecContext) {
		w.open(ctx, config(`{"a":1,"b":2}`))
		before := w.bastion()
		Expect(w.deploy(ctx, config(`{"b": 2, "a": 1}`)).Wait(ctx)).To(Succeed())
		Expect(w.bastion().Annotations).To(And(Not(HaveKey(operation)), Not(HaveKeyWithValue(holder, before.Annotations[holder]))))
		Expect(w.bastion().UID).To(Equal(before.UID))
	}, patience)

	It("on AWS has one that it takes over reconciled again, once", func(ctx SpecContext) {
		w.open(ctx, aws)
		before := w.bastion()
		w.deploy(ctx, aws, guest)
		w.expectOnlyUsersChanged(before)
		b := w.deploy(ctx, aws)
		Expect(b.Deploy(ctx)).To(Succeed())
		Expect(w.written()).To(Equal([]string{"patch Bastion"}))
		Expect(w.bastion().Annotations).To(HaveKeyWithValue(operation, "reconcile"))
	}, patience)

	It("goes through on a rerun after the credentials were fixed", func(ctx SpecContext) {
		first := w.deploy(ctx)
		w.edit(failed("bad credentials", "ERR_INFRA_UNAUTHENTICATED"))
		Expect(first.Wait(ctx)).To(MatchError(ContainSubstring("bad credentials [ERR_INFRA_UNAUTHENTICATED]")))

		var status lines
		done := background(flow.WithStatus(ctx, status.add), w.deploy(ctx).Wait)
		Eventually(status.String).Should(ContainSubstring("has not been picked up"))
		w.provide()
		Eventually(done).Should(Receive(Succeed()))
	}, patience)

	It("admits more in place", func(ctx SpecContext) {
		w.open(ctx)
		w.deploy(ctx, ingress("203.0.112.0/23", "2001:db8::/64"))
		Expect(w.written()).To(Equal([]string{"patch Bastion"}))
		Expect(cidrs(w.bastion())).To(Equal([]string{"203.0.112.0/23", "2001:db8::/64"}))
		Expect(w.bastion().Annotations).To(HaveKeyWithValue(operation, "reconcile"))
	}, patience)

	DescribeTable("replaces one of ours, with new keys", func(ctx SpecContext, first, second change) {
		w.open(ctx, first)
		before, keys := w.bastion(), w.secret().Data
		b := w.open(ctx, second)
		Expect(w.bastion().UID).NotTo(Equal(before.UID))
		Expect(w.secret().Data["client-key"]).NotTo(Equal(keys["client-key"]))
		Expect(reach(ctx, b, "machine")).To(Equal("machine"))
	},
		Entry("to admit less", same, ingress("203.0.113.7/32"), patience),
		Entry("to admit others", same, ingress("198.51.100.0/24"), patience),
		Entry("to admit more on Azure", func(o *bastion.Options) { o.Type = "azure" }, func(o *bastion.Options) { o.Type = "azure"; ingress("203.0.112.0/23")(o) }, patience),
		Entry("to admit more on AWS", aws, func(o *bastion.Options) { aws(o); ingress("203.0.113.0/24", "198.51.100.0/24")(o) }, patience),
		Entry("for another user", same, func(o *bastion.Options) { o.User = "core" }, patience),
		Entry("for another type", same, gcp, patience),
		Entry("for another class", same, func(o *bastion.Options) { o.Class = new(extensionsv1alpha1.ExtensionClassSeed) }, patience),
		Entry("for another provider configuration", config(`{"a":1}`), config(`{"a":2}`), patience),
		Entry("to install a host key", ownHostKeys, same, patience),
		Entry("to leave the host key out", same, ownHostKeys, patience),
		Entry("whose Secret is missing", same, func(*bastion.Options) { Expect(w.raw.Delete(context.Background(), w.secret())).To(Succeed()) }, patience),
		Entry("whose Secret is damaged", same, func(*bastion.Options) {
			secret := w.secret()
			secret.Data["host-key"] = []byte("torn")
			Expect(w.raw.Update(context.Background(), secret)).To(Succeed())
		}, patience),
	)

	It("waits out one that is being deleted", func(ctx SpecContext) {
		first := w.open(ctx)
		w.edit(finalizer)
		Expect(first.Destroy(ctx)).To(Succeed())
		w.written()

		var status lines
		done := background(flow.WithStatus(ctx, status.add), w.new().Deploy)
		Eventually(status.String).Should(ContainSubstring("held by extensions.gardener.cloud/bastion"))
		Expect(w.written()).To(BeEmpty())
		w.edit(noFinalizer)
		Eventually(done).Should(Receive(Succeed()))

		Expect(first.WaitCleanup(ctx)).To(Succeed())
		Expect(w.bastion().DeletionTimestamp).To(BeNil())
		Expect(w.secret()).NotTo(BeNil())
	}, patience)

	DescribeTable("never touches what is not ours", func(ctx SpecContext, obj client.Object) {
		Expect(w.raw.Create(ctx, obj)).To(Succeed())
		Expect(bastion.Open(ctx, w.client, w.options())).Error().To(MatchError(bastion.ErrNotOurs))
		_, isBastion := obj.(*extensionsv1alpha1.Bastion)
		Expect(errors.Is(w.new().Destroy(ctx), bastion.ErrNotOurs)).To(Equal(isBastion))
		Expect(errors.Is(bastion.Remove(ctx, w.client, namespace, name), bastion.ErrNotOurs)).To(Equal(isBastion))
		Expect(w.written()).To(BeEmpty())
	},
		Entry("a Bastion", &extensionsv1alpha1.Bastion{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}, patience),
		Entry("a Secret", &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: secretName}}, patience),
	)

	It("leaves a Bastion of a later format alone", func(ctx SpecContext) {
		w.open(ctx)
		w.edit(func(obj *extensionsv1alpha1.Bastion) { obj.Annotations["gardenboot/format"] = "2" })
		Expect(bastion.Open(ctx, w.client, w.options())).Error().To(MatchError(ContainSubstring(`has the format "2"`)))
		Expect(w.written()).To(BeEmpty())
	}, patience)

	Context("in two runs at once", func() {
		DescribeTable("lets one set of keys win, and both use it", func(ctx SpecContext, overtakenAt string) {
			var other *bastion.Bastion
			w.once(overtakenAt, func() { other = w.deploy(ctx) })
			b := w.deploy(ctx)
			Expect(w.written()).To(And(Not(ContainElement(HavePrefix("delete"))), ContainElement("create Bastion")))
			w.provide()
			Expect(errors.Join(b.Wait(ctx), other.Wait(ctx))).To(Succeed())
			Expect(w.deploy(ctx, guest).Wait(ctx)).To(Succeed(), "the Secret holds the winning keys")
		},
			Entry("overtaken before the Secret", "create Secret", patience),
			Entry("overtaken before the Bastion", "create Bastion", patience),
			Entry("overtaken after the Bastion", "patch Secret", patience),
		)

		It("makes one Bastion for many", func(ctx SpecContext) {
			runs, errs := make([]*bastion.Bastion, 8), make([]error, 8)
			var all sync.WaitGroup
			for i := range runs {
				runs[i] = w.new()
				all.Go(func() { errs[i] = runs[i].Deploy(ctx) })
			}
			all.Wait()
			Expect(errs).To(HaveEach(Succeed()))
			Expect(w.written()).NotTo(ContainElement(HavePrefix("delete")))
			w.provide()
			for _, b := range runs {
				Expect(b.Wait(ctx)).To(Succeed())
			}
		}, patience)

		It("puts back keys that the other's clean-up has taken", func(ctx SpecContext) {
			w.once("create Bastion", func() { Expect(bastion.Remove(ctx, w.raw, namespace, name)).To(Succeed()) })
			w.open(ctx)
			Expect(w.deploy(ctx, guest).Wait(ctx)).To(Succeed())
		}, patience)

		It("keeps keys that the other has begun to use", func(ctx SpecContext) {
			b := w.new()
			refused := errors.New("refused")
			w.intercept(func(request string) error { return map[string]error{"create Bastion": refused}[request] })
			Expect(b.Deploy(ctx)).To(MatchError(refused))
			w.once("delete Secret", func() { w.open(ctx) })
			Expect(b.Abort(ctx)).To(Succeed())
			Expect(w.deploy(ctx, guest).Wait(ctx)).To(Succeed())
		}, patience)
	})

	Context("as a guest", func() {
		It("holds and deletes a Bastion that it created", func(ctx SpecContext) {
			Expect(w.open(ctx, guest).Close(ctx)).To(Succeed())
			w.expectEmpty()
		}, patience)

		It("uses a held one as it is, and only hangs up", func(ctx SpecContext) {
			first := w.open(ctx, func(o *bastion.Options) { o.User = "core" })
			before := w.bastion()
			b := w.deploy(ctx, guest, ingress("198.51.100.7/32"), func(o *bastion.Options) { o.Port = 0 })
			Expect(b.Wait(ctx)).To(Succeed())
			Expect(errors.Join(b.Close(ctx), b.Abort(ctx), b.Destroy(ctx), b.WaitCleanup(ctx))).To(Succeed())
			w.expectOnlyUsersChanged(before)
			Expect(w.bastion().Annotations).To(Equal(before.Annotations))
			Expect(reach(ctx, first, "machine")).To(Equal("machine"))
		}, patience)

		It("does not replace a held one that it cannot use", func(ctx SpecContext) {
			w.open(ctx, ownHostKeys)
			Expect(bastion.Open(ctx, w.client, w.options(guest))).Error().To(And(MatchError(bastion.ErrHeld), MatchError(ContainSubstring(w.bastion().Annotations[holder]))))
			Expect(w.written()).To(BeEmpty())
		}, patience)

		It("shares a kept one, and replaces it only if it is not admitted", func(ctx SpecContext) {
			Expect(w.open(ctx, keep).Close(ctx)).To(Succeed())
			w.written()
			before := w.bastion()
			Expect(w.deploy(ctx, guest, ingress("203.0.113.7/32")).Close(ctx)).To(Succeed())
			w.expectOnlyUsersChanged(before)
			Expect(w.bastion().Annotations).To(Equal(before.Annotations))
			w.deploy(ctx, guest, ingress("198.51.100.7/32"))
			Expect(cidrs(w.bastion())).To(Equal([]string{"198.51.100.7/32"}))
		}, patience)
	})

	It("works with a client that has no UIDs and cannot watch", func(ctx SpecContext) {
		c := struct{ client.Client }{interceptor.NewClient(w.client, interceptor.Funcs{
			Create: func(ctx context.Context, c client.WithWatch, obj client.Object, _ ...client.CreateOption) error {
				obj.SetUID("")
				return c.Create(ctx, obj)
			},
		})}
		for _, change := range []change{same, ingress("203.0.113.7/32")} {
			b, err := bastion.New(c, w.options(change))
			Expect(err).NotTo(HaveOccurred())
			DeferCleanup(b.Close)
			Expect(b.Deploy(ctx)).To(Succeed())
			Expect(w.bastion()).To(And(HaveField("UID", BeEmpty()), HaveField("Generation", BeZero())))
			w.provide()
			Expect(b.Wait(ctx)).To(Succeed())
		}
	}, patience)

	It("rides out throttling and server errors", func(ctx SpecContext) {
		seen := map[string]int{}
		w.intercept(func(request string) error {
			if seen[request]++; seen[request] <= 2 {
				return &apierrors.StatusError{ErrStatus: metav1.Status{Code: []int32{http.StatusTooManyRequests, http.StatusBadGateway}[seen[request]-1]}}
			}
			return nil
		})
		Expect(w.deploy(ctx).Close(ctx)).To(Succeed())
		w.expectEmpty()
	}, patience)

	DescribeTable("fails at once, with the kind and verb, and leaves nothing", func(ctx SpecContext, request string, answer error, want string) {
		w.intercept(func(seen string) error {
			if seen == request {
				return answer
			}
			return nil
		})
		Expect(bastion.Open(ctx, w.client, w.options())).Error().To(MatchError(ContainSubstring(want)))
		w.expectEmpty()
	},
		Entry("without the CRD", "get Bastion", &meta.NoKindMatchError{}, "does not serve the kind Bastion", patience),
		Entry("without a right", "create Bastion", apierrors.NewForbidden(schema.GroupResource{}, name, errors.New("no")), "the right to create the kind Bastion", patience),
	)
})
