package gardenlet

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/internal/await"
	"github.com/gardenboot/gardenboot/internal/errs"
)

// Wait returns when every replica of the gardenlet's Deployment is up to date
// and available. It reads only Target, Namespace and Timeout, and writes
// nothing. It does not wait for the Seed to become ready.
//
// If the Deployment is missing or the time runs out, the error is a
// *bootstrap.WaitError. It tells how far the rollout came, and what keeps a pod
// from starting.
func Wait(ctx context.Context, c Config) error {
	if err := invalid(c.targetProblems()); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout())
	defer cancel()
	target, err := connect(ctx, errs.GoOrTool("Target:", "the new cluster's kubeconfig:"), c.Target)
	if err != nil {
		return err
	}
	defer target.close()
	return waitForRollout(ctx, target.WithWatch, c.namespace())
}

func waitForRollout(ctx context.Context, target client.Reader, namespace string) error {
	name := deploymentIn(namespace)
	w := await.Wait{
		Object:    "the rollout of " + await.Name(name),
		Watch:     []await.Source{{List: &appsv1.DeploymentList{}, Namespace: namespace, Name: name.Name}},
		HintAfter: time.Minute,
	}
	return await.Until(ctx, target, w, func(ctx context.Context) (await.State, error) {
		deployment := deploymentIn(namespace)
		if exists, err := find(ctx, target, deployment); err != nil {
			return await.State{}, err
		} else if !exists {
			return await.State{Hint: "deploy it first"}, errors.New("it does not exist")
		}
		state := rollout(deployment)
		if !state.Done && state.LastError == "" {
			state.LastError = podTrouble(ctx, target, deployment)
		}
		return state, nil
	})
}

func rollout(deployment *appsv1.Deployment) await.State {
	status, want := deployment.Status, ptr.Deref(deployment.Spec.Replicas, 1)
	if status.ObservedGeneration < deployment.Generation {
		return await.State{Phase: "not picked up yet", Hint: "is kube-controller-manager running in the target cluster?"}
	}
	state := await.State{
		Done:  status.UpdatedReplicas == want && status.Replicas == want && status.AvailableReplicas >= want,
		Phase: fmt.Sprintf("%d of %d replicas are up to date, %d available", status.UpdatedReplicas, want, status.AvailableReplicas),
		Hint: fmt.Sprintf("a gardenlet is ready once it reaches the garden and its certificate request is approved; see kubectl -n %s logs deployment/%s",
			deployment.Namespace, deployment.Name),
	}
	if old := status.Replicas - status.UpdatedReplicas; old > 0 {
		state.Phase += fmt.Sprintf(", %d old", old)
	}
	for _, condition := range status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			state.LastError = condition.Message
		}
	}
	return state
}

// podTrouble says why a pod does not run. Without the right to list pods it
// says nothing.
func podTrouble(ctx context.Context, target client.Reader, deployment *appsv1.Deployment) string {
	pods := &corev1.PodList{}
	selector, err := metav1.LabelSelectorAsSelector(deployment.Spec.Selector)
	if err != nil || target.List(ctx, pods, client.InNamespace(deployment.Namespace), client.MatchingLabelsSelector{Selector: selector}) != nil {
		return ""
	}
	for _, pod := range pods.Items {
		if pod.DeletionTimestamp != nil {
			continue
		}
		say := func(reason, message string) string {
			return strings.TrimSuffix(fmt.Sprintf("pod %s: %s: %s", pod.Name, reason, message), ": ")
		}
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
				return say(condition.Reason, condition.Message)
			}
		}
		for _, container := range pod.Status.ContainerStatuses {
			if waiting := container.State.Waiting; waiting != nil && waiting.Reason != "ContainerCreating" {
				return say(waiting.Reason, waiting.Message)
			}
		}
	}
	return ""
}
