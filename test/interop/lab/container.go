package lab

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/gardenboot/gardenboot/test/rig/landscape"
	"github.com/gardenboot/gardenboot/test/rig/sandbox"
	"github.com/gardenboot/gardenboot/test/rig/sandbox/tools"
)

// playedPod is a host that runs a Pod's containers.
type playedPod struct {
	uid   types.UID
	host  *sandbox.Host
	ready bool
	stop  func() error
}

func logOf(container string) string { return "/var/log/" + container + ".log" }

// isVM reports whether provider-local means the Pod as a machine or a bastion.
func isVM(pod *corev1.Pod) bool {
	return pod.Labels["app"] == "machine" || pod.Labels["app"] == "bastion"
}

// programOf returns the name of the program that an image holds.
func programOf(image string) string {
	name, _, _ := strings.Cut(path.Base(image), ":")
	name, _, _ = strings.Cut(name, "@")
	if name == "resource-manager" {
		return "gardener-resource-manager"
	}
	return name
}

func (l *Lab) startPod(ctx context.Context, pod *corev1.Pod) (*playedPod, error) {
	files, err := l.mountedFiles(ctx, pod)
	if err != nil {
		return nil, err
	}
	options, err := l.hostOptions(pod)
	if err != nil {
		return nil, err
	}
	if isVM(pod) {
		files["/var/lib/containerd/image/gardenadm"] = []byte(landscape.GardenadmScript)
		// Gardener's scripts expect these of a Debian.
		for _, name := range []string{"/etc/systemd/system/.keep", "/etc/debian_version", "/etc/ca-certificates.conf", "/etc/ssl/certs/.keep"} {
			files[name] = nil
		}
		if files["/usr/local/bin/systemctl"], err = os.ReadFile(l.standIn("systemctl")); err != nil {
			return nil, err
		}
	} else {
		files["/etc/hosts"] = fmt.Appendf(nil, "127.0.0.1 localhost\n%s %s\n", l.address(), nameServer)
	}
	host, err := sandbox.StartHost(ctx, options)
	if err != nil {
		return nil, err
	}
	for name, data := range files {
		if err := host.WriteFile(name, data, 0o755); err != nil {
			return nil, errors.Join(err, host.Close())
		}
	}

	ctx, cancel := context.WithCancel(ctx)
	var containers sync.WaitGroup
	for _, container := range pod.Spec.Containers {
		args := slices.Concat([]string{logOf(container.Name)}, l.environment(pod, container), commandOf(pod, container))
		run := func(ctx context.Context) { _, _ = host.Run(ctx, `log=$1; shift; exec env "$@" >>"$log" 2>&1`, args...) }
		if isVM(pod) {
			containers.Go(func() { run(ctx) })
		} else { // a controller that exits is started again
			containers.Go(func() { wait.UntilWithContext(ctx, run, time.Second) })
		}
	}
	return &playedPod{uid: pod.UID, host: host, stop: func() error {
		cancel()
		defer containers.Wait()
		return host.Close()
	}}, nil
}

func (l *Lab) hostOptions(pod *corev1.Pod) (sandbox.HostOptions, error) {
	const maxHostname = 63
	options := sandbox.HostOptions{Name: pod.Name[:min(maxHostname, len(pod.Name))], NoUser: true, Stopped: true}
	switch pod.Labels["app"] {
	case "machine":
		options.Networks, options.Programs = []*sandbox.Network{l.private}, l.programs
	case "bastion":
		options.Networks = []*sandbox.Network{l.private, l.public}
	default:
		options.Networks = []*sandbox.Network{l.public}
		for _, container := range pod.Spec.Containers {
			program, err := tools.Find(tools.Upstream, programOf(container.Image))
			if err != nil {
				return options, err
			}
			options.Programs = append(options.Programs, program)
		}
	}
	return options, nil
}

func commandOf(pod *corev1.Pod, container corev1.Container) []string {
	if isVM(pod) {
		return []string{"/etc/machine/userdata"}
	}
	command := []string{programOf(container.Image)}
	if len(container.Command) > 0 {
		command = append(command, container.Command[1:]...)
	}
	return append(command, container.Args...)
}

func (l *Lab) environment(pod *corev1.Pod, container corev1.Container) []string {
	server, _ := url.Parse(l.Config.Host) // envtest has made it
	env := []string{"KUBERNETES_SERVICE_HOST=" + server.Hostname(), "KUBERNETES_SERVICE_PORT=" + server.Port()}
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			variable.Value = fieldOf(pod, from.FieldRef)
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env
}

func fieldOf(pod *corev1.Pod, field *corev1.ObjectFieldSelector) string {
	return map[string]string{"metadata.name": pod.Name, "metadata.namespace": pod.Namespace}[field.FieldPath]
}
