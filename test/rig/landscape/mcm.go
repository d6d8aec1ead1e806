package landscape

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/gardenboot/gardenboot/test/rig/sandbox"
)

// mcmName is the name of the Deployment, as in Gardener, and of its Role.
const mcmName = "machine-controller-manager"

// mcm is one shoot's machine-controller-manager and its sidecar with our driver.
type mcm struct {
	commands [][]string
	logFile  string

	mu      sync.Mutex
	running []*exec.Cmd
	closed  bool
}

func (s *Shoot) mcmUser() string { return "system:serviceaccount:" + s.Namespace + ":" + mcmName }

func (s *Shoot) startMCM(ctx context.Context, o ShootOptions) error {
	l := s.landscape
	meta, labels := metav1.ObjectMeta{Namespace: s.Namespace, Name: mcmName}, map[string]string{"role": mcmName}
	err := l.create(ctx,
		&rbacv1.Role{ObjectMeta: meta},
		&rbacv1.RoleBinding{
			ObjectMeta: meta,
			RoleRef:    rbacv1.RoleRef{Kind: "Role", Name: mcmName},
			Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: s.mcmUser()}},
		},
	)
	if err != nil {
		return err
	}
	if err := s.AllowServices(ctx, !o.ForbidServices); err != nil {
		return err
	}
	if err := s.mcm.scale(true); err != nil {
		return err
	}
	return l.create(ctx,
		&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: mcmName, Image: mcmName}}},
			},
		}},
	)
}

// prepareMCM serves the cloud's API and settles the command lines.
func (s *Shoot) prepareMCM(o ShootOptions) error {
	l := s.landscape
	kubeconfig, err := l.AddUser(s.mcmUser())
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server, served := &http.Server{Handler: s.Cloud.API(), ReadHeaderTimeout: time.Minute}, make(chan error, 1)
	go func() { served <- server.Serve(listener) }()
	s.cleanups.add(func() error { defer func() { <-served }(); return server.Close() })

	common := []string{
		"--control-kubeconfig=" + kubeconfig, "--target-kubeconfig=none", "--namespace=" + s.Namespace,
		"--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=500",
		// Their HTTP servers cannot be turned off. On this address, which is the shoot's own, the default ports are free.
		"--address=" + s.Ingress.Addr().String(),
	}
	controller := slices.Concat([]string{l.parts.Controller, "--cloud-url=http://" + listener.Addr().String()}, common)
	if o.FailFirstMachine {
		// The second attempt, after 5 s, then marks the Machine as failed.
		controller = append(controller, "--machine-creation-timeout=3s")
	}
	s.mcm.commands = [][]string{slices.Concat([]string{l.parts.Manager}, common), controller}
	s.mcm.logFile = filepath.Join(l.Dir, s.Namespace+".log")
	s.cleanups.add(s.mcm.close)
	return nil
}

// AllowServices gives or takes the driver's right to create Services, and waits
// until that holds. A Machine that was refused is tried again within 5 s.
func (s *Shoot) AllowServices(ctx context.Context, allowed bool) error {
	serviceVerbs := []string{"delete"}
	if allowed {
		serviceVerbs = append(serviceVerbs, "create")
	}
	err := s.Client.Update(ctx, &rbacv1.Role{
		ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: mcmName},
		Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{machinev1alpha1.GroupName}, Resources: []string{"*"}, Verbs: []string{"*"}},
			{APIGroups: []string{""}, Resources: []string{"secrets", "events"}, Verbs: []string{"*"}},
			{APIGroups: []string{""}, Resources: []string{"services"}, Verbs: serviceVerbs},
		},
	})
	if err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               s.mcmUser(),
			ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: s.Namespace, Resource: "services", Verb: "create"},
		}}
		err := s.Client.Create(ctx, review)
		return review.Status.Allowed == allowed, err
	})
}

// MCMLog returns what machine-controller-manager and the driver have logged.
func (s *Shoot) MCMLog() string {
	log, err := os.ReadFile(s.mcm.logFile)
	if err != nil {
		return err.Error()
	}
	return string(log)
}

func (m *mcm) scale(up bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !up || m.closed {
		for _, cmd := range m.running {
			_, _ = cmd.Process.Kill(), cmd.Wait() // they hold no state
		}
		m.running = nil
		return nil
	}
	output, err := os.OpenFile(m.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer output.Close()
	for _, args := range m.commands[len(m.running):] {
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Stdout, cmd.Stderr = output, output
		sandbox.Detach(cmd)
		if err := cmd.Start(); err != nil {
			return fmt.Errorf("start %s: %w", mcmName, err)
		}
		m.running = append(m.running, cmd)
	}
	return nil
}

func (m *mcm) close() error {
	m.mu.Lock()
	m.closed = true
	m.mu.Unlock()
	return m.scale(false)
}

// addScaler plays the kubelet for the Deployment: scaling it to zero stops the processes.
func (l *Landscape) addScaler(mgr manager.Manager) error {
	return builder.ControllerManagedBy(mgr).For(&appsv1.Deployment{}).Complete(reconcile.Func(
		func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			shoot := l.shoot(request.Namespace)
			if shoot == nil || request.Name != mcmName {
				return reconcile.Result{}, nil
			}
			var deployment appsv1.Deployment
			if err := l.Client.Get(ctx, request.NamespacedName, &deployment); err != nil {
				return reconcile.Result{}, client.IgnoreNotFound(err)
			}
			n := min(*deployment.Spec.Replicas, 1)
			if err := shoot.mcm.scale(n > 0); err != nil {
				return reconcile.Result{}, err
			}
			patch := client.MergeFrom(deployment.DeepCopy())
			deployment.Status = appsv1.DeploymentStatus{
				ObservedGeneration: deployment.Generation, Replicas: n, UpdatedReplicas: n, ReadyReplicas: n, AvailableReplicas: n,
			}
			return reconcile.Result{}, l.Client.Status().Patch(ctx, &deployment, patch)
		}))
}
