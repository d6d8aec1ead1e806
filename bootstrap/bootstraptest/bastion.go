package bootstraptest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	extensionsv1alpha1 "github.com/gardener/gardener/pkg/apis/extensions/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/gardenboot/gardenboot/internal/extension"
	"github.com/gardenboot/gardenboot/internal/sshserver"
)

// bastionHost is the VM of a Bastion. The Env's mu guards admits and gone.
type bastionHost struct {
	server  *sshserver.Server
	ingress corev1.LoadBalancerIngress
	admits  []netip.Prefix
	gone    bool
}

func (p pass) reconcileBastion(obj extension.Object) error {
	b, provider := obj.(*extensionsv1alpha1.Bastion), p.options.Provider
	if provider.bastionNeedsWorker() {
		if err := p.needWorker(b.Namespace); err != nil {
			return err
		}
	}
	var wanted []netip.Prefix
	for _, policy := range b.Spec.Ingress {
		prefix, err := netip.ParsePrefix(policy.IPBlock.CIDR)
		if err != nil && provider.isCloud() {
			return fmt.Errorf("invalid ingress: %w", err)
		}
		wanted = append(wanted, prefix)
	}
	if provider == GCP && slices.ContainsFunc(wanted, isIPv6) {
		return errors.New("the provider takes no IPv6 ingress range")
	}

	p.mu.Lock()
	host := p.bastions[b.UID]
	p.mu.Unlock()
	if host == nil {
		p.startBastion(b, wanted)
		// The real extensions also report their wait for the address as an error.
		return errors.New("the bastion has no public endpoint yet")
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if known := sets.New(host.admits...); provider == AWS && known.HasAny(wanted...) && !known.HasAll(wanted...) {
		return errors.New("InvalidPermission.Duplicate: the security group has one of these ranges already")
	}
	host.admits, p.cutOff = provider.firewall(host.admits, wanted), false
	b.Status.Ingress = host.ingress.DeepCopy()
	return nil
}

func (p pass) startBastion(b *extensionsv1alpha1.Bastion, wanted []netip.Prefix) {
	provider, userData := p.options.Provider, b.Spec.UserData
	if provider == GCP && !bytes.HasPrefix(userData, []byte("#!")) {
		userData = nil
	}
	_, _, ip := p.newHost()
	host := &bastionHost{
		server:  p.newBastionServer(userData),
		ingress: corev1.LoadBalancerIngress{IP: ip.String()},
		admits:  provider.firewall(nil, wanted),
	}
	if provider == AWS {
		host.ingress.Hostname = "ec2-" + strings.ReplaceAll(ip.String(), ".", "-") + ".compute.test"
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.bastions[b.UID] = host
	if p.closed {
		host.server.Down()
	}
}

// needWorker looks for the Worker under the Shoot's name, as the providers do.
func (p pass) needWorker(namespace string) error {
	var (
		cluster extensionsv1alpha1.Cluster
		shoot   metav1.PartialObjectMetadata
		worker  extensionsv1alpha1.Worker
	)
	p.exists("", namespace, &cluster)
	if err := json.Unmarshal(cluster.Spec.Shoot.Raw, &shoot); err != nil {
		return fmt.Errorf("read the Shoot in the Cluster: %w", err)
	}
	switch {
	case !p.exists(namespace, shoot.Name, &worker):
		return fmt.Errorf("the Worker %s/%s, named like the Shoot, does not exist", namespace, shoot.Name)
	case worker.Spec.InfrastructureProviderStatus == nil:
		return errors.New("the Worker has no spec.infrastructureProviderStatus")
	default:
		return nil
	}
}

func (p pass) deleteBastion(obj extension.Object) error {
	if p.options.Provider == Azure {
		if err := p.needWorker(obj.GetNamespace()); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if host := p.bastions[obj.GetUID()]; host != nil && !host.gone {
		host.gone = true
		host.server.Down()
		if p.options.Provider == Local {
			// The real one looks again after 10 s. The fake does so at once.
			return errors.New("the bastion's Pod and Service are still being deleted")
		}
	}
	return nil
}
