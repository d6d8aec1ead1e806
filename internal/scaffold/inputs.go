package scaffold

import (
	"slices"

	"github.com/gardenboot/gardenboot/internal/cloud"
)

// Input is a value that the user may give. One without a Default is left as a
// blank, unless it is Optional.
type Input struct {
	Name string `json:"name"`
	// Help says what it is, or where to find it.
	Help    string `json:"help"`
	Default string `json:"-"`
	// DefaultNeeds names another input. Default holds only while that one has its default too.
	DefaultNeeds string `json:"-"`
	Optional     bool   `json:"-"`
	// Excludes names an input that must not be given as well.
	Excludes string `json:"-"`
	// Env is the variable in which the cloud's own tools expect the value.
	Env string `json:"-"`
	// UnlessEnv is a variable that, if set, makes the value of Env useless.
	UnlessEnv string `json:"-"`
	// ManyLines says that the value is the text of a file. Env then holds the file's name.
	ManyLines bool `json:"-"`
}

// Inputs returns those of a provider, or nil if it has no templates.
func Inputs(provider string) []Input {
	var own []Input
	switch provider {
	case "openstack":
		own = openStackInputs()
	case "aws":
		own = awsInputs()
	case "gcp":
		own = gcpInputs()
	case "azure":
		own = azureInputs()
	case "local":
		return slices.Concat(localInputs(), commonInputs())
	default:
		return nil
	}
	return slices.Concat(own, []Input{
		{Name: "image-name", Default: "gardenlinux", Help: "the operating system, as its Gardener extension calls it"},
		{Name: "image-version", Help: "the image's version, in three numbers, such as 1877.4.0"},
		{Name: "os-chart", Default: charts + "os-gardenlinux:v0.46.0", DefaultNeeds: "image-name", Help: "the chart of the operating system's extension"},
		{Name: "provider-chart", Default: charts + "provider-" + provider + ":" + cloud.Of(provider).Version, Help: "the chart of the cloud's extension"},
	}, commonInputs())
}

const charts = "europe-docker.pkg.dev/gardener-project/releases/charts/gardener/extensions/"

func commonInputs() []Input {
	return []Input{
		{Name: "name", Default: "demo", Help: "the Shoot's name"},
		{Name: "kubernetes-version", Default: "1.34.3", Help: "from 1.33.0 to 1.37"},
		{Name: "machine-cpu", Default: "4", Help: "the machine type's cores; the autoscaler plans with them"},
		{Name: "machine-memory", Default: "16Gi", Help: "the machine type's memory, likewise"},
		{Name: "pods-cidr", Default: "100.96.0.0/11", Help: "the Pods' addresses"},
		{Name: "services-cidr", Default: "100.64.0.0/13", Help: "the Services' addresses"},
		{Name: "network-chart", Default: charts + "networking-calico:v1.60.3", Help: "the chart of Calico's extension"},
	}
}

func openStackInputs() []Input {
	return []Input{
		{Name: "auth-url", Env: "OS_AUTH_URL", Help: "Keystone's URL, ending in /v3: OS_AUTH_URL in your RC file"},
		{Name: "user-domain", Env: "OS_USER_DOMAIN_NAME", Help: "OS_USER_DOMAIN_NAME in your RC file"},
		{Name: "project", Env: "OS_PROJECT_NAME", Help: "OS_PROJECT_NAME in your RC file"},
		{Name: "username", Env: "OS_USERNAME", Help: "OS_USERNAME in your RC file"},
		{Name: "password", Env: "OS_PASSWORD", Excludes: "application-credential-secret", Help: "that user's password"},
		{Name: "application-credential-id", Env: "OS_APPLICATION_CREDENTIAL_ID", Optional: true, Excludes: "password", Help: "in place of a user: openstack application credential create"},
		{Name: "application-credential-secret", Env: "OS_APPLICATION_CREDENTIAL_SECRET", Optional: true, Help: "shown once, when that credential is made"},
		{Name: "ca-cert", Env: "OS_CACERT", Optional: true, ManyLines: true, Help: "the CA of the cloud's APIs, in PEM"},
		{Name: "region", Env: "OS_REGION_NAME", Help: "openstack region list"},
		{Name: "zone", Help: "openstack availability zone list --compute"},
		{Name: "floating-pool", Help: "a name from: openstack network list --external"},
		{Name: "load-balancer-provider", Help: "openstack loadbalancer provider list"},
		{Name: "dns-domain", Help: "the cluster's own name below a zone from: openstack zone list"},
		{Name: "machine-type", Help: "a name from: openstack flavor list"},
		{Name: "image-id", Help: "the ID of that image: openstack image list"},
		{Name: "nodes-cidr", Default: "10.250.0.0/16", Help: "the machines' addresses"},
		{Name: "network-id", Optional: true, Help: "a network of your own, which must be named shoot--garden--<the Shoot's name>"},
		{Name: "name-server", Optional: true, Help: "the IP of a resolver, if the cloud gives new subnets none"},
		{Name: "volume-size", Optional: true, Help: "boot from a volume, such as 50Gi; needed if the flavor has no disk"},
		{Name: "server-group-policy", Optional: true, Help: "a server group for the control plane, such as soft-anti-affinity"},
	}
}

func awsInputs() []Input {
	return []Input{
		{Name: "access-key-id", Env: "AWS_ACCESS_KEY_ID", UnlessEnv: "AWS_SESSION_TOKEN", Help: "of an IAM user, not of a session: aws iam create-access-key"},
		{Name: "secret-access-key", Env: "AWS_SECRET_ACCESS_KEY", UnlessEnv: "AWS_SESSION_TOKEN", Help: "shown once, when that key is made"},
		{Name: "region", Env: "AWS_REGION", Help: "aws ec2 describe-regions"},
		{Name: "zone", Help: "aws ec2 describe-availability-zones"},
		{Name: "vpc-id", Help: "a VPC of yours, with an internet gateway: aws ec2 describe-vpcs"},
		{Name: "security-group-id", Help: "a group of yours in that VPC, named shoot--garden--<the Shoot's name>-nodes"},
		{Name: "nodes-cidr", Help: "a free range of that VPC, for the machines"},
		{Name: "public-cidr", Help: "another, for the Bastion and public load balancers"},
		{Name: "internal-cidr", Help: "another, for internal load balancers"},
		{Name: "dns-domain", Help: "the cluster's own name below a zone from: aws route53 list-hosted-zones"},
		{Name: "machine-type", Default: "m5.xlarge", Help: "aws ec2 describe-instance-types"},
		{Name: "image-id", Help: "the AMI for your region, from the operating system's release notes"},
		{Name: "volume-size", Default: "50Gi", Help: "of the root disk"},
	}
}

func gcpInputs() []Input {
	return []Input{
		{Name: "service-account-key", Env: "GOOGLE_APPLICATION_CREDENTIALS", ManyLines: true, Help: "the JSON from: gcloud iam service-accounts keys create"},
		{Name: "region", Env: "CLOUDSDK_COMPUTE_REGION", Help: "gcloud compute regions list"},
		{Name: "zone", Env: "CLOUDSDK_COMPUTE_ZONE", Help: "gcloud compute zones list"},
		{Name: "vpc-name", Help: "a network of yours, with its NAT and firewall rules: gcloud compute networks list"},
		{Name: "subnet-name", Help: "a subnet of it in your region: gcloud compute networks subnets list"},
		{Name: "nodes-cidr", Help: "that subnet's range"},
		{Name: "dns-domain", Help: "the cluster's own name below a zone from: gcloud dns managed-zones list"},
		{Name: "machine-type", Default: "n2-standard-4", Help: "gcloud compute machine-types list"},
		{Name: "image-id", Help: "projects/<project>/global/images/<name>, from the operating system's release notes"},
		{Name: "volume-size", Default: "50Gi", Help: "of the root disk"},
	}
}

func azureInputs() []Input {
	return []Input{
		{Name: "subscription-id", Env: "AZURE_SUBSCRIPTION_ID", Help: "id in: az account show"},
		{Name: "tenant-id", Env: "AZURE_TENANT_ID", Help: "tenantId in: az account show"},
		{Name: "client-id", Env: "AZURE_CLIENT_ID", Help: "appId in: az ad sp create-for-rbac"},
		{Name: "client-secret", Env: "AZURE_CLIENT_SECRET", Help: "password in that output"},
		{Name: "region", Help: "a name from: az account list-locations"},
		{Name: "zone", Default: "1", Help: "a zone's number"},
		{Name: "resource-group", Help: "a name that no group has yet: the extension makes it, and may delete it with all that is in it"},
		{Name: "nodes-cidr", Default: "10.250.0.0/16", Help: "the machines' addresses"},
		{Name: "dns-domain", Help: "the cluster's own name below a zone from: az network dns zone list"},
		{Name: "machine-type", Default: "Standard_D4s_v5", Help: "az vm list-skus"},
		{Name: "image-id", Help: "/CommunityGalleries/.../Versions/..., from the operating system's release notes"},
		{Name: "volume-size", Default: "50Gi", Help: "of the root disk"},
	}
}

// localInputs has blanks for the chart and the images, since each developer builds their own.
func localInputs() []Input {
	return []Input{
		{Name: "kubeconfig", ManyLines: true, Help: "for the cluster whose Pods are the machines, as Pods in it would reach it"},
		{Name: "provider-chart", Help: "your build of charts/gardener/provider-local in Gardener's repository"},
		{Name: "image-id", Help: "your build of provider-local's node image"},
		{Name: "machine-controller-image", Help: "your build of machine-controller-manager-provider-local"},
		{Name: "cloud-controller-image", Help: "your build of cloud-controller-manager-local"},
		{Name: "load-balancer-image", Help: "as in the CloudProfile of Gardener's local setup"},
		{Name: "region", Default: "local", Help: "any name"},
		{Name: "dns-domain", Default: "demo.garden.local.gardener.cloud", DefaultNeeds: "name", Help: "the cluster's own name, below local.gardener.cloud"},
		{Name: "nodes-cidr", Default: "10.0.0.0/16", Help: "the machines' addresses"},
		{Name: "machine-type", Default: "local", Help: "any name"},
		{Name: "image-name", Default: "local", Help: "provider-local serves this operating system itself"},
		{Name: "image-version", Default: "1.0.0", Help: "any version"},
	}
}
