package e2e_test

import (
	"context"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
	"github.com/gardenboot/gardenboot/test/rig/rbactest"
)

func (s *scene) documentedRights() []client.Object {
	GinkgoHelper()
	objects, err := rbactest.Read(s.Shoot, "../../examples/rbac/bootstrap.yaml")
	Expect(err).NotTo(HaveOccurred())
	return objects
}

// without takes one verb out of the Role.
func without(objects []client.Object, verb, resource string) []client.Object {
	for _, obj := range objects {
		if role, ok := obj.(*rbacv1.Role); ok {
			for i, rule := range role.Rules {
				role.Rules[i].Verbs = slices.DeleteFunc(rule.Verbs, func(v string) bool { return v == verb && rule.Resources[0] == resource })
			}
			role.Rules = slices.DeleteFunc(role.Rules, func(rule rbacv1.PolicyRule) bool { return len(rule.Verbs) == 0 })
		}
	}
	return objects
}

func (s *scene) actWith(ctx context.Context, rights []client.Object) *rbactest.Account {
	GinkgoHelper()
	account, err := rbactest.Apply(ctx, s.Shoot, rights)
	Expect(err).NotTo(HaveOccurred())
	s.config.Client = account.Client
	return account
}

var _ = Describe("The service account of examples/rbac/bootstrap.yaml", onLandscape, func() {
	together.It("can run, run again, update, attach and close, and cannot read the cloud's credentials", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{})
		account := s.actWith(ctx, s.documentedRights())
		first := s.run(ctx)
		expectRootShells(ctx, first, 1)
		Expect(first.Disconnect()).To(Succeed())

		By("running again, and then with one more machine")
		second := s.run(ctx)
		expectRootShells(ctx, second, 1)
		Expect(second.Disconnect()).To(Succeed()) // or it would rightly keep the Bastion
		s.config.Update, s.config.Worker = true, s.Worker(landscape.Pool{Name: "cp", Machines: 2})
		conn := s.run(ctx)

		By("attaching")
		s.config.Worker = s.worker()
		guest, err := bootstrap.Attach(ctx, s.config)
		Expect(err).NotTo(HaveOccurred())
		expectRootShells(ctx, guest, 2)
		Expect(guest.Close(ctx)).To(Succeed())

		expectRootShells(ctx, conn, 2)
		Expect(conn.Close(ctx)).To(Succeed())
		s.expectNoBastion(ctx)
		Expect(s.Cloud.Created()).To(Equal(cloud.Counts{Machines: 2, Bastions: 1}))
		Expect(account.Denied()).To(BeEmpty())

		credentials := client.ObjectKey{Namespace: s.Namespace, Name: "cloudprovider"}
		Expect(account.Client.Get(ctx, credentials, &corev1.Secret{})).To(MatchError(apierrors.IsForbidden, "IsForbidden"))
		Expect(account.Denied()).To(ConsistOf(HaveSuffix("/secrets/cloudprovider")))
	})

	together.It("is told the verb and kind of a right that it lacks", func(ctx context.Context) {
		s := newScene(ctx, landscape.ShootOptions{})
		s.actWith(ctx, without(s.documentedRights(), "list", "machines"))
		Expect(s.start(ctx).failure()).To(MatchError(ContainSubstring("the right to list the kind Machine")))
		Expect(get(ctx, s.worker())).To(beAbsent())

		s.actWith(ctx, without(s.documentedRights(), "create", "bastions"))
		Expect(s.start(ctx).failure()).To(MatchError(ContainSubstring("the right to create the kind Bastion")))
		s.expectNoBastion(ctx)
	})
})
