// Package driver is machine-controller-manager's driver for the landscape's cloud.
package driver

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/driver"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/codes"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/gardenboot/gardenboot/test/rig/landscape/cloud"
)

type local struct {
	cloudURL string
	services corev1client.ServicesGetter
}

// New returns a driver that makes VMs through the [cloud.Account.API] at
// cloudURL, and for each a Service that gives it a name.
func New(cloudURL string, services corev1client.ServicesGetter) driver.Driver {
	return &local{cloudURL, services}
}

// retrySoon has the code after which machine-controller-manager waits 5 s, and not minutes.
func retrySoon(format string, err error) error {
	return status.Error(codes.Unavailable, fmt.Sprintf(format, err))
}

func (d *local) call(ctx context.Context, method string, machine *machinev1alpha1.Machine, body []byte) (server cloud.Server, err error) {
	request, err := http.NewRequestWithContext(ctx, method, d.cloudURL+"/machines/"+machine.Name, bytes.NewReader(body))
	if err != nil {
		return server, status.Error(codes.Internal, err.Error())
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return server, retrySoon("reach the cloud: %v", err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
	case response.StatusCode == http.StatusNotFound:
		return server, status.Error(codes.NotFound, string(bytes.TrimSpace(answer)))
	case response.StatusCode != http.StatusOK:
		return server, status.Error(codes.Unavailable, string(bytes.TrimSpace(answer)))
	case len(answer) > 0:
		err = json.Unmarshal(answer, &server)
	}
	if err != nil {
		return server, retrySoon("read the cloud's answer: %v", err)
	}
	return server, nil
}

func (d *local) CreateMachine(ctx context.Context, r *driver.CreateMachineRequest) (*driver.CreateMachineResponse, error) {
	// The Service comes first: once the VM exists, we are not asked to create again.
	_, err := d.services.Services(r.Machine.Namespace).Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: cloud.NodeName(r.Machine.Name)},
		Spec: corev1.ServiceSpec{
			ClusterIP: corev1.ClusterIPNone,
			Selector:  map[string]string{cloud.MachineSelector: r.Machine.Name},
		},
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, retrySoon("create the Service: %v", err)
	}
	server, err := d.call(ctx, http.MethodPut, r.Machine, r.Secret.Data["userData"])
	if err != nil {
		return nil, err
	}
	return &driver.CreateMachineResponse{ProviderID: server.ProviderID, NodeName: cloud.NodeName(r.Machine.Name), Addresses: server.Addresses}, nil
}

func (d *local) GetMachineStatus(ctx context.Context, r *driver.GetMachineStatusRequest) (*driver.GetMachineStatusResponse, error) {
	server, err := d.call(ctx, http.MethodGet, r.Machine, nil)
	if err != nil {
		return nil, err
	}
	return &driver.GetMachineStatusResponse{ProviderID: server.ProviderID, NodeName: cloud.NodeName(r.Machine.Name), Addresses: server.Addresses}, nil
}

func (d *local) DeleteMachine(ctx context.Context, r *driver.DeleteMachineRequest) (*driver.DeleteMachineResponse, error) {
	if _, err := d.call(ctx, http.MethodDelete, r.Machine, nil); err != nil {
		return nil, err
	}
	err := d.services.Services(r.Machine.Namespace).Delete(ctx, cloud.NodeName(r.Machine.Name), metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, retrySoon("delete the Service: %v", err)
	}
	return &driver.DeleteMachineResponse{}, nil
}

func (*local) InitializeMachine(context.Context, *driver.InitializeMachineRequest) (*driver.InitializeMachineResponse, error) {
	return nil, status.Error(codes.Unimplemented, "a VM needs no initialisation")
}

func (*local) ListMachines(context.Context, *driver.ListMachinesRequest) (*driver.ListMachinesResponse, error) {
	return nil, status.Error(codes.Unimplemented, "orphaned VMs go with their shoot")
}

func (*local) GetVolumeIDs(context.Context, *driver.GetVolumeIDsRequest) (*driver.GetVolumeIDsResponse, error) {
	return nil, status.Error(codes.Unimplemented, "this cloud has no volumes")
}
