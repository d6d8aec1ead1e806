package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/Masterminds/semver/v3"
	extensionscontroller "github.com/gardener/gardener/extensions/pkg/controller"
	"github.com/gardener/gardener/pkg/api/core/v1beta1/helper"
	gardencorev1beta1 "github.com/gardener/gardener/pkg/apis/core/v1beta1"
	"github.com/gardener/gardener/pkg/component"
	gardenerbastion "github.com/gardener/gardener/pkg/component/extensions/bastion"
	"github.com/gardener/gardener/pkg/component/extensions/operatingsystemconfig"
	"github.com/gardener/gardener/pkg/component/extensions/operatingsystemconfig/nodeinit"
	gardenerworker "github.com/gardener/gardener/pkg/component/extensions/worker"
	gardenerflow "github.com/gardener/gardener/pkg/utils/flow"
	secretsmanager "github.com/gardener/gardener/pkg/utils/secrets/manager"
	gardenerssh "github.com/gardener/gardener/pkg/utils/ssh"
	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/gardenboot/gardenboot/bootstrap/handover"
)

// gardener does the job with Gardener's components, in the order and with the
// waits of "gardenadm bootstrap".
func (j *job) gardener(ctx context.Context) error {
	worker, bastion, err := j.components(ctx)
	if err != nil {
		return err
	}
	j.remove = component.OpDestroyAndWait(bastion).Destroy
	var (
		machines machinev1alpha1.MachineList
		root     *gardenerssh.Connection
	)
	list := func(ctx context.Context) error {
		return j.Client.List(ctx, &machines, client.InNamespace(j.config.Worker.Namespace))
	}
	connect := func(ctx context.Context) error {
		addresses := machines.Items[0].Status.Addresses
		i := slices.IndexFunc(addresses, func(a corev1.NodeAddress) bool { return a.Type == corev1.NodeInternalIP })
		if i < 0 {
			return errors.New("the Machine has no internal address")
		}
		root, err = gardenerssh.Dial(ctx, net.JoinHostPort(addresses[i].Address, "22"),
			gardenerssh.WithProxyConnection(bastion.Connection), gardenerssh.WithUser("gardener"), gardenerssh.WithPrivateKeyBytes(j.privateKey))
		return err
	}
	if err := gardenerflow.Sequential(
		gardenerflow.Parallel(
			gardenerflow.Sequential(worker.Deploy, worker.WaitUntilWorkerStatusMachineDeploymentsUpdated, worker.Wait, list),
			component.OpWait(bastion).Deploy,
		),
		gardenerflow.TaskFn(connect).RetryUntilTimeout(5*time.Second, 6*time.Minute),
	)(ctx); err != nil {
		return err
	}

	root = root.RunAsUser("root")
	run := func(command string) step {
		return func(ctx context.Context) error { return root.RunWithStreams(ctx, nil, nil, nil, command) }
	}
	return inOrder(
		run("rm -rf "+handover.ManifestsDir),
		(&gardenerClient{conns: []*gardenerssh.Connection{root}}).copy(j.manifests, handover.ManifestsDir),
		run(nodeinit.GardenadmPathDownloadScript+" "+gardenadmImage),
		func(ctx context.Context) error { return startInit(ctx, root) },
	)(ctx)
}

func (j *job) components(ctx context.Context) (gardenerworker.Interface, *gardenerbastion.Bastion, error) {
	like := j.config.Worker
	cluster, clusterErr := extensionscontroller.GetCluster(ctx, j.Client, like.Namespace)
	secrets, secretsErr := secretsmanager.New(ctx, logr.Discard(), clock.RealClock{}, j.Client, "bench", secretsmanager.WithNamespaces(like.Namespace))
	if err := errors.Join(clusterErr, secretsErr); err != nil {
		return nil, nil, err
	}
	spec, pool := cluster.Shoot.Spec, like.Spec.Pools[0]
	userData := operatingsystemconfig.Data{SecretName: &pool.UserDataSecretRef.Name, GardenerNodeAgentSecretName: *pool.NodeAgentSecretName}
	worker := gardenerworker.New(logr.Discard(), j.Client, &gardenerworker.Values{
		Namespace: like.Namespace, Name: like.Name, Type: like.Spec.Type, Region: like.Spec.Region, SSHPublicKey: like.Spec.SSHPublicKey,
		Workers:           []gardencorev1beta1.Worker{*helper.ControlPlaneWorkerPoolForShoot(spec.Provider.Workers)},
		KubernetesVersion: semver.MustParse(spec.Kubernetes.Version),
		KubeletConfig:     spec.Kubernetes.Kubelet,
		MachineTypes:      cluster.CloudProfile.Spec.MachineTypes,

		WorkerPoolNameToOperatingSystemConfigsMap: map[string]*operatingsystemconfig.OperatingSystemConfigs{pool.Name: {Init: userData}},
	}, gardenerworker.DefaultInterval, gardenerworker.DefaultSevereThreshold, gardenerworker.DefaultTimeout)

	bastion := gardenerbastion.New(logr.Discard(), j.Client, secrets, &gardenerbastion.Values{
		Namespace: like.Namespace, Name: "gardenadm-bootstrap", Provider: like.Spec.Type, IngressCIDRs: []string{j.Ingress},
	})
	bastion.SSHDial = func(ctx context.Context, addr string, options ...gardenerssh.Option) (*gardenerssh.Connection, error) {
		delayed := func(c *gardenerssh.Config) error { c.DialContext = j.proxy.DialContext; return nil }
		return gardenerssh.Dial(ctx, addr, append(options, delayed)...)
	}
	return worker, bastion, nil
}

// startInit returns with init's first output, and leaves it running until the
// connection is closed.
func startInit(ctx context.Context, root *gardenerssh.Connection) error {
	output, input := io.Pipe()
	go func() {
		err := root.RunWithStreams(ctx, nil, input, nil, nodeinit.GardenadmBinaryPath+" init -d "+handover.ManifestsDir)
		_ = input.CloseWithError(errors.Join(errors.New("it ended without output"), err))
	}()
	if _, err := output.Read(make([]byte, 1)); err != nil {
		return fmt.Errorf("start init: %w", err)
	}
	go func() { _, _ = io.Copy(io.Discard, output) }()
	return nil
}
