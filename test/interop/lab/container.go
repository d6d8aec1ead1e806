package lab

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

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
	switch name {
	case "resource-manager":
		return "gardener-resource-manager"
	case "provider-openstack":
		return "gardener-extension-provider-openstack"
	}
	return name
}

func findProgram(name string) (string, error) {
	if strings.HasSuffix(name, "-openstack") {
		return tools.Find(tools.OpenStack, name)
	}
	return tools.Find(tools.Upstream, name)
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
		image, err := l.machineImage()
		if err != nil {
			return nil, err
		}
		maps.Copy(files, image)
	} else {
		files["/etc/hosts"] = fmt.Appendf(nil, "127.0.0.1 localhost\n%s %s\n", l.address(), nameServer)
	}
	host, err := startHost(ctx, options, files)
	if err != nil {
		return nil, err
	}
	stopServing := func() error { return nil }
	if l.OpenStack != nil {
		if stopServing, err = l.OpenStack.serveIn(host); err != nil {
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
		return errors.Join(stopServing(), host.Close())
	}}, nil
}

func (l *Lab) hostOptions(pod *corev1.Pod) (sandbox.HostOptions, error) {
	options := bareHost(pod.Name)
	switch pod.Labels["app"] {
	case "machine":
		options.Networks, options.Programs = []*sandbox.Network{l.private}, l.programs
	case "bastion":
		options.Networks = []*sandbox.Network{l.private, l.public}
	default:
		options.Networks = []*sandbox.Network{l.public}
		for _, container := range pod.Spec.Containers {
			program, err := findProgram(programOf(container.Image))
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
