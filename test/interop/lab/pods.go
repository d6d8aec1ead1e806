package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// Host returns the host that plays a Pod, or nil.
func (l *Lab) Host(pod client.ObjectKey) *sandbox.Host {
	l.mu.Lock()
	defer l.mu.Unlock()
	if played := l.pods[pod]; played != nil {
		return played.host
	}
	return nil
}

// startPlayingPods does the work of the scheduler and the kubelet.
func (l *Lab) startPlayingPods(context.Context) error {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		wait.UntilWithContext(ctx, l.playPods, 100*time.Millisecond)
	}()
	l.onClose(func() (err error) {
		cancel()
		<-done
		for key := range l.pods {
			err = errors.Join(err, l.stopPod(key))
		}
		return err
	})
	return nil
}

func (l *Lab) playPods(ctx context.Context) {
	var pods corev1.PodList
	if err := l.Client.List(ctx, &pods); err != nil {
		return
	}
	for _, pod := range pods.Items {
		// A missing object and a lost race pass by themselves.
		if err := l.playPod(ctx, &pod); err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) && ctx.Err() == nil {
			fmt.Fprintf(os.Stderr, "lab: Pod %s: %v\n", pod.Name, err)
		}
	}
}

// playPod takes a Pod one step further. Only the loop of playPods writes l.pods.
func (l *Lab) playPod(ctx context.Context, pod *corev1.Pod) (err error) {
	key := client.ObjectKeyFromObject(pod)
	played := l.pods[key]
	switch {
	case pod.DeletionTimestamp != nil:
		return errors.Join(l.stopPod(key), client.IgnoreNotFound(l.Client.Delete(ctx, pod, client.GracePeriodSeconds(0))))
	case pod.Spec.NodeName == "":
		return l.Client.SubResource("binding").Create(ctx, pod, &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name}, Target: corev1.ObjectReference{Name: nodeName},
		})
	case played != nil && played.uid != pod.UID:
		return l.stopPod(key)
	case played == nil:
		if played, err = l.startPod(ctx, pod); err != nil {
			return err
		}
		l.mu.Lock()
		l.pods[key] = played
		l.mu.Unlock()
	}
	if pod.Labels["app"] == "bastion" {
		err = l.publishBastion(ctx, key, played.host)
	}
	return errors.Join(client.IgnoreNotFound(err), client.IgnoreNotFound(l.reportStatus(ctx, pod, played)))
}

func (l *Lab) stopPod(key client.ObjectKey) error {
	l.mu.Lock()
	played := l.pods[key]
	delete(l.pods, key)
	l.mu.Unlock()
	if played == nil {
		return nil
	}
	return played.stop()
}

// publishBastion plays the load balancer in front of a bastion.
func (l *Lab) publishBastion(ctx context.Context, key client.ObjectKey, host *sandbox.Host) error {
	var service corev1.Service
	if err := l.Client.Get(ctx, key, &service); err != nil || len(service.Status.LoadBalancer.Ingress) > 0 {
		return err
	}
	service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: host.Addresses[1].IPv4.String()}}
	return l.Client.Status().Update(ctx, &service)
}

func (l *Lab) reportStatus(ctx context.Context, pod *corev1.Pod, played *playedPod) error {
	played.ready = played.ready || passesProbes(ctx, pod, played.host)
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse, LastTransitionTime: pod.CreationTimestamp}
	if played.ready {
		ready.Status = corev1.ConditionTrue
	}
	before, ip := pod.DeepCopy(), played.host.Addresses[0].IPv4.String()
	pod.Status.Phase, pod.Status.Conditions = corev1.PodRunning, []corev1.PodCondition{ready}
	pod.Status.PodIP, pod.Status.PodIPs = ip, []corev1.PodIP{{IP: ip}}
	if equality.Semantic.DeepEqual(before.Status, pod.Status) {
		return nil
	}
	return l.Client.Status().Patch(ctx, pod, client.MergeFrom(before))
}

// passesProbes never does for a machine, whose probe asks for its Node.
func passesProbes(ctx context.Context, pod *corev1.Pod, host *sandbox.Host) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	for _, container := range pod.Spec.Containers {
		switch probe := container.ReadinessProbe; {
		case probe == nil:
		case probe.TCPSocket != nil: // a bastion's sshd
			conn, err := host.DialContext(ctx, "tcp", "127.0.0.1:22")
			if err != nil {
				return false
			}
			_ = conn.Close()
		case probe.HTTPGet == nil || !answers(ctx, host, probe.HTTPGet):
			return false
		}
	}
	return true
}

func answers(ctx context.Context, host *sandbox.Host, get *corev1.HTTPGetAction) bool {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+net.JoinHostPort("127.0.0.1", get.Port.String())+get.Path, nil)
	if err != nil {
		return false
	}
	response, err := (&http.Transport{DialContext: host.DialContext, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}
