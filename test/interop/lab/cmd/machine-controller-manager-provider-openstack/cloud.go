package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	machinev1alpha1 "github.com/gardener/machine-controller-manager/pkg/apis/machine/v1alpha1"
	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/flavors"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/keypairs"
	"github.com/gophercloud/gophercloud/v2/openstack/compute/v2/servers"
	"github.com/gophercloud/gophercloud/v2/openstack/image/v2/images"
	corev1 "k8s.io/api/core/v1"
)

var errNoServer = errors.New("the machine has no server")

// machineSpec is what provider-openstack writes into a MachineClass.
type machineSpec struct {
	Region, AvailabilityZone, FlavorName, ImageID, ImageName, KeyName, NetworkID, ServerGroupID string

	SecurityGroups []string
	Tags           map[string]string
}

// cloud is a login to OpenStack, for the machines of one class.
type cloud struct {
	spec machineSpec
	nova *gophercloud.ServiceClient
}

// server is what the controller wants to know of a server.
type server struct {
	id, providerID, name string
	addresses            []corev1.NodeAddress
}

func connect(ctx context.Context, class *machinev1alpha1.MachineClass, secret *corev1.Secret) (*cloud, error) {
	var config struct{ Spec machineSpec }
	if err := json.Unmarshal(class.ProviderSpec.Raw, &config); err != nil {
		return nil, err
	}
	value := func(key string) string { return string(secret.Data[key]) }
	login := gophercloud.AuthOptions{ApplicationCredentialID: value("applicationCredentialID"), ApplicationCredentialSecret: value("applicationCredentialSecret")}
	if login.ApplicationCredentialID == "" {
		login = gophercloud.AuthOptions{DomainName: value("domainName"), TenantName: value("tenantName"), Username: value("username"), Password: value("password")}
	}
	login.IdentityEndpoint = value("authURL")
	provider, err := openstack.AuthenticatedClient(ctx, login)
	if err != nil {
		return nil, err
	}
	nova, err := openstack.NewComputeV2(provider, gophercloud.EndpointOpts{Region: config.Spec.Region})
	return &cloud{config.Spec, nova}, err
}

// list returns the servers that have the tag of the class's cluster.
func (c *cloud) list(ctx context.Context) (found []server, err error) {
	pages, err := servers.List(c.nova, nil).AllPages(ctx)
	if err != nil {
		return nil, err
	}
	var all []struct {
		ID, Name  string
		Metadata  map[string]string
		Addresses map[string][]struct{ Addr string }
	}
	if err := servers.ExtractServersInto(pages, &all); err != nil {
		return nil, err
	}
	for _, s := range all {
		if _, ours := s.Metadata[c.clusterTag()]; !ours {
			continue
		}
		next := server{id: s.ID, providerID: "openstack:///" + c.spec.Region + "/" + s.ID, name: s.Name}
		for _, onNetwork := range s.Addresses {
			next.addresses = append(next.addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: onNetwork[0].Addr})
		}
		found = append(found, next)
	}
	return found, nil
}

func (c *cloud) clusterTag() string {
	for tag := range c.spec.Tags {
		if strings.HasPrefix(tag, "kubernetes.io-cluster-") {
			return tag
		}
	}
	return ""
}

func (c *cloud) find(ctx context.Context, name string) (server, error) {
	all, err := c.list(ctx)
	if err != nil {
		return server{}, err
	}
	for _, s := range all {
		if s.name == name {
			return s, nil
		}
	}
	return server{}, errNoServer
}

func (c *cloud) delete(ctx context.Context, name string) error {
	s, err := c.find(ctx, name)
	if errors.Is(err, errNoServer) {
		return nil
	} else if err != nil {
		return err
	}
	return servers.Delete(ctx, c.nova, s.id).ExtractErr()
}

func (c *cloud) create(ctx context.Context, name string, userData []byte) (server, error) {
	flavor, err := c.flavorID(ctx)
	if err != nil {
		return server{}, err
	}
	image, err := c.imageID(ctx)
	if err != nil {
		return server{}, err
	}
	request := keypairs.CreateOptsExt{KeyName: c.spec.KeyName, CreateOptsBuilder: servers.CreateOpts{
		Name: name, FlavorRef: flavor, ImageRef: image, AvailabilityZone: c.spec.AvailabilityZone, UserData: userData,
		Networks: []servers.Network{{UUID: c.spec.NetworkID}}, SecurityGroups: c.spec.SecurityGroups, Metadata: c.spec.Tags,
	}}
	if err := servers.Create(ctx, c.nova, request, servers.SchedulerHintOpts{Group: c.spec.ServerGroupID}).Err; err != nil {
		return server{}, err
	}
	return c.find(ctx, name)
}

func (c *cloud) flavorID(ctx context.Context) (string, error) {
	pages, err := flavors.ListDetail(c.nova, nil).AllPages(ctx)
	if err != nil {
		return "", err
	}
	all, err := flavors.ExtractFlavors(pages)
	for _, flavor := range all {
		if flavor.Name == c.spec.FlavorName {
			return flavor.ID, nil
		}
	}
	return "", errors.Join(fmt.Errorf("there is no flavor %q", c.spec.FlavorName), err)
}

func (c *cloud) imageID(ctx context.Context) (string, error) {
	if c.spec.ImageID != "" {
		return c.spec.ImageID, nil
	}
	glance, err := openstack.NewImageV2(c.nova.ProviderClient, gophercloud.EndpointOpts{Region: c.spec.Region})
	if err != nil {
		return "", err
	}
	pages, err := images.List(glance, images.ListOpts{Name: c.spec.ImageName}).AllPages(ctx)
	if err != nil {
		return "", err
	}
	found, err := images.ExtractImages(pages)
	if len(found) != 1 {
		return "", errors.Join(fmt.Errorf("%d images have the name %q", len(found), c.spec.ImageName), err)
	}
	return found[0].ID, nil
}
