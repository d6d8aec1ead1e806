package gardenlet

import (
	"context"
	"errors"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/gardenboot/gardenboot/flow"
	"github.com/gardenboot/gardenboot/internal/await"
)

var _ = Describe("the rollout", func() {
	DescribeTable("of two replicas at generation 2",
		func(observed, all, updated, available int, phase string, done bool) {
			state := rollout(&appsv1.Deployment{
				ObjectMeta: metav1.ObjectMeta{Generation: 2},
				Spec:       appsv1.DeploymentSpec{Replicas: new(int32(2))},
				Status: appsv1.DeploymentStatus{
					ObservedGeneration: int64(observed), Replicas: int32(all), UpdatedReplicas: int32(updated), AvailableReplicas: int32(available),
				},
			})
			Expect(state).To(And(HaveField("Phase", phase), HaveField("Done", done)))
		},
		Entry("is not judged by an old status", 1, 2, 2, 2, "not picked up yet", false),
		Entry("waits for the last pod", 2, 2, 2, 1, "2 of 2 replicas are up to date, 1 available", false),
		Entry("does not count an old pod", 2, 3, 2, 2, "2 of 2 replicas are up to date, 2 available, 1 old", false),
		Entry("ends", 2, 2, 2, 2, "2 of 2 replicas are up to date, 2 available", true),
	)

	It("fails at once without a Deployment", func(ctx context.Context) {
		Expect(waitForRollout(ctx, newWorld().target, "garden")).To(MatchError(ContainSubstring("Deployment garden/gardenlet: it does not exist")))
	})

	Context("of a deployed gardenlet", func() {
		var w *world
		BeforeEach(func(ctx context.Context) {
			w = newWorld()
			Expect(w.deploy(ctx)).To(Equal(Created))
		})
		report := func(ctx context.Context, status appsv1.DeploymentStatus) {
			deployment := w.deployment(ctx)
			deployment.Status = status
			deployment.Status.ObservedGeneration = deployment.Generation
			Expect(w.target.Status().Update(ctx, deployment)).To(Succeed())
		}

		It("ends when the pods become available", func(ctx context.Context) {
			waiting := flow.WithStatus(ctx, func(string) {
				report(ctx, appsv1.DeploymentStatus{Replicas: 2, UpdatedReplicas: 2, AvailableReplicas: 2})
			})
			Expect(waitForRollout(waiting, w.target, "garden")).To(Succeed())
			Expect(w.deployment(ctx).Status.AvailableReplicas).To(BeEquivalentTo(2))
		})

		DescribeTable("says what keeps a pod from running",
			func(ctx context.Context, conditions []appsv1.DeploymentCondition, pod corev1.PodStatus, want string) {
				report(ctx, appsv1.DeploymentStatus{Conditions: conditions})
				Expect(w.target.Create(ctx, &corev1.Pod{
					ObjectMeta: metav1.ObjectMeta{Namespace: "garden", Name: "p", Labels: map[string]string{"role": "gardenlet"}}, Status: pod,
				})).To(Succeed())
				ctx, cancel := context.WithCancel(ctx)
				defer cancel()

				err := waitForRollout(flow.WithStatus(ctx, func(string) { cancel() }), w.target, "garden")
				Expect(err).To(MatchError(context.Canceled))
				failed, _ := errors.AsType[*await.WaitError](err)
				Expect(failed).To(HaveField("LastError", want))
			},
			Entry("a quota", []appsv1.DeploymentCondition{{Type: "ReplicaFailure", Status: "True", Message: "exceeded quota"}}, corev1.PodStatus{}, "exceeded quota"),
			Entry("no node", nil, corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: "PodScheduled", Status: "False", Reason: "Unschedulable", Message: "taint"}}},
				"pod p: Unschedulable: taint"),
			Entry("no image", nil, corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff"}}}}},
				"pod p: ImagePullBackOff"),
		)
	})
})
