package main

import (
	"context"
	"errors"
	"net/http"

	"github.com/gardener/machine-controller-manager/pkg/util/provider/driver"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/codes"
	"github.com/gardener/machine-controller-manager/pkg/util/provider/machinecodes/status"
	"github.com/gophercloud/gophercloud/v2"
)

// novaDriver answers the controller's calls. Each call logs in anew.
type novaDriver struct{}

// withCode gives an error the code by which the controller decides what to do next.
func withCode(err error) error {
	code := codes.Internal
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errNoServer):
		code = codes.NotFound
	case gophercloud.ResponseCodeIs(err, http.StatusUnauthorized):
		code = codes.Unauthenticated
	case gophercloud.ResponseCodeIs(err, http.StatusForbidden):
		code = codes.PermissionDenied
	}
	return status.Error(code, err.Error())
}

func (novaDriver) CreateMachine(ctx context.Context, r *driver.CreateMachineRequest) (*driver.CreateMachineResponse, error) {
	cloud, err := connect(ctx, r.MachineClass, r.Secret)
	if err != nil {
		return nil, withCode(err)
	}
	s, err := cloud.find(ctx, r.Machine.Name)
	if errors.Is(err, errNoServer) {
		s, err = cloud.create(ctx, r.Machine.Name, r.Secret.Data["userData"])
	}
	if err != nil {
		return nil, withCode(err)
	}
	return &driver.CreateMachineResponse{ProviderID: s.providerID, NodeName: s.name, Addresses: s.addresses}, nil
}

func (novaDriver) GetMachineStatus(ctx context.Context, r *driver.GetMachineStatusRequest) (*driver.GetMachineStatusResponse, error) {
	cloud, err := connect(ctx, r.MachineClass, r.Secret)
	if err != nil {
		return nil, withCode(err)
	}
	s, err := cloud.find(ctx, r.Machine.Name)
	if err != nil {
		return nil, withCode(err)
	}
	return &driver.GetMachineStatusResponse{ProviderID: s.providerID, NodeName: s.name, Addresses: s.addresses}, nil
}

func (novaDriver) DeleteMachine(ctx context.Context, r *driver.DeleteMachineRequest) (*driver.DeleteMachineResponse, error) {
	cloud, err := connect(ctx, r.MachineClass, r.Secret)
	if err != nil {
		return nil, withCode(err)
	}
	return &driver.DeleteMachineResponse{}, withCode(cloud.delete(ctx, r.Machine.Name))
}

// ListMachines is what the controller compares with its Machines, to delete the other servers.
func (novaDriver) ListMachines(ctx context.Context, r *driver.ListMachinesRequest) (*driver.ListMachinesResponse, error) {
	cloud, err := connect(ctx, r.MachineClass, r.Secret)
	if err != nil {
		return nil, withCode(err)
	}
	all, err := cloud.list(ctx)
	names := map[string]string{}
	for _, s := range all {
		names[s.providerID] = s.name
	}
	return &driver.ListMachinesResponse{MachineList: names}, withCode(err)
}

func (novaDriver) InitializeMachine(context.Context, *driver.InitializeMachineRequest) (*driver.InitializeMachineResponse, error) {
	return nil, status.Error(codes.Unimplemented, "a server needs no initialisation")
}

func (novaDriver) GetVolumeIDs(context.Context, *driver.GetVolumeIDsRequest) (*driver.GetVolumeIDsResponse, error) {
	return &driver.GetVolumeIDsResponse{}, nil // the mock has no volumes
}
