package gardenlet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	configv1alpha1 "github.com/gardener/gardener/pkg/apis/config/gardenlet/v1alpha1"
	gardencorev1 "github.com/gardener/gardener/pkg/apis/core/v1"
	"github.com/gardener/gardener/pkg/apis/core/v1beta1/constants"
	seedmanagementv1alpha1 "github.com/gardener/gardener/pkg/apis/seedmanagement/v1alpha1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/utils/ptr"
	strictjson "sigs.k8s.io/json"
	"sigs.k8s.io/yaml"

	"github.com/gardenboot/gardenboot/internal/errs"
)

const (
	defaultTimeout = 10 * time.Minute
	// selfHostedPrefix starts the name of a Gardenlet that serves a self-hosted
	// shoot, and not a Seed.
	selfHostedPrefix = "self-hosted-shoot-"
)

// ErrInvalidConfig marks a wrong [Config]. The error names every wrong field,
// and no cluster was contacted.
var ErrInvalidConfig = errors.New("invalid gardenlet configuration")

// Config says which gardenlet to deploy, and where.
type Config struct {
	// Gardenlet describes the gardenlet, and its name is the Seed's. It is copied,
	// and need not exist in the garden cluster. An empty namespace is "garden".
	//
	// With spec.deployment.helm.ociRepository set, the gardenlet creates this
	// resource in the garden cluster when it starts, and upgrades itself from
	// that repository.
	//
	// Without spec.deployment.image, the image that the chart names is used. If
	// its tag is "latest", the tag of ociRepository is used instead, and Deploy
	// fails if there is none. spec.kubeconfigSecretRef is not read: Target takes
	// its place.
	Gardenlet *seedmanagementv1alpha1.Gardenlet

	// Chart is Gardener's gardenlet chart; see [LoadChart].
	Chart *Chart

	// Garden reaches the garden cluster. The gardenlet is given this config's CA
	// bundle, and its address too unless
	// spec.config.gardenClientConnection.gardenClusterAddress is set. It is never
	// given the credentials.
	Garden *rest.Config

	// Target reaches the cluster in which the gardenlet is to run.
	Target *rest.Config

	// Namespace is where it runs there, and is created if missing. Empty: "garden".
	Namespace string

	// Timeout limits [Deploy], and separately [Wait]. Zero: 10 minutes.
	Timeout time.Duration

	// Prepare is called with a copy of the Config when the first task of [AddTo]
	// starts. It can fill in what earlier tasks made, such as Target. Deploy and
	// Wait do not call it. Nil: nothing to prepare.
	Prepare func(context.Context, *Config) error
}

// request is a checked Config, with every default filled in.
type request struct {
	gardenlet *seedmanagementv1alpha1.Gardenlet
	config    *configv1alpha1.GardenletConfiguration
	chart     *Chart
	namespace string
	// garden is the garden cluster as the gardenlet sees it.
	garden *clientcmdapi.Cluster
}

// invalid returns an ErrInvalidConfig that lists the problems, or nil.
func invalid(wrong errs.Problems) error { return wrong.Err(ErrInvalidConfig) }

func (c Config) namespace() string { return cmp.Or(c.Namespace, constants.GardenNamespace) }

func (c Config) timeout() time.Duration { return cmp.Or(c.Timeout, defaultTimeout) }

// targetProblems checks the fields that Wait reads.
func (c Config) targetProblems() (wrong errs.Problems) {
	wrong.Require(c.Target != nil, "Target is nil")
	wrong.Require(len(validation.IsDNS1123Label(c.namespace())) == 0, "Namespace %q is not a DNS label", c.Namespace)
	wrong.Require(c.Timeout >= 0, "%w", errs.GoOrTool("Timeout is negative", "--timeout is negative"))
	return wrong
}

func newRequest(c Config) (*request, error) {
	wrong := c.targetProblems()
	wrong.Require(c.Chart != nil && len(c.Chart.files) > 0, "Chart is missing (get one from LoadChart, ReadChart or ChartFromFS)")
	wrong.Require(c.Gardenlet != nil, "Gardenlet is nil")
	wrong.Require(c.Garden != nil, "Garden is nil")
	r := &request{gardenlet: c.Gardenlet.DeepCopy(), chart: c.Chart, namespace: c.namespace()}
	if r.gardenlet != nil {
		r.checkGardenlet(&wrong)
	}
	if c.Garden != nil && r.config != nil {
		var err error
		r.garden, err = gardenCluster(c.Garden, r.config.GardenClientConnection.GardenClusterAddress)
		wrong.Require(err == nil, "%w", err)
	}
	return r, invalid(wrong)
}

// checkGardenlet adds what is wrong with the Gardenlet to wrong. It also fills
// in the Gardenlet's defaults, and sets r.config.
func (r *request) checkGardenlet(wrong *errs.Problems) {
	g := r.gardenlet
	g.Namespace = cmp.Or(g.Namespace, constants.GardenNamespace)
	wrong.Require(len(validation.IsDNS1123Label(g.Name)) == 0, "the Gardenlet's metadata.name %q is not a DNS label", g.Name)
	wrong.Require(g.Namespace == constants.GardenNamespace, "the Gardenlet's metadata.namespace is %q, and Gardener accepts only %q", g.Namespace, constants.GardenNamespace)
	fault := repositoryFault(g.Spec.Deployment.Helm.OCIRepository)
	wrong.Require(fault == "", "the Gardenlet's spec.deployment.helm.ociRepository %s", fault)
	config, err := decodeConfiguration(g.Spec.Config)
	if err != nil {
		wrong.Addf("the Gardenlet's spec.config: %v", err)
		return
	}
	g.Spec.Config = runtime.RawExtension{Object: config}
	seedmanagementv1alpha1.SetObjectDefaults_Gardenlet(g) // as the garden's API server would
	r.config = config

	if seed := config.SeedConfig; seed == nil {
		wrong.Require(strings.HasPrefix(g.Name, selfHostedPrefix), "the Gardenlet's spec.config.seedConfig is missing, so there is no Seed to register")
	} else {
		wrong.Require(seed.Name == "" || seed.Name == g.Name, "the Gardenlet's spec.config.seedConfig.metadata.name is %q, but the Seed is named like the Gardenlet: leave it out", seed.Name)
		// The garden cluster checks this too, but only when the gardenlet is
		// already running and registers its Seed.
		wrong.Require(seed.Spec.Ingress != nil && seed.Spec.Ingress.Domain != "", "the Gardenlet's spec.config.seedConfig.spec.ingress.domain is missing, and Gardener refuses a Seed without one")
		seed.Name = g.Name
	}
	wrong.Require(config.SeedClientConnection == nil || config.SeedClientConnection.Kubeconfig == "",
		"the Gardenlet's spec.config.seedClientConnection.kubeconfig is set, but the gardenlet uses its service account: leave it out")

	connection := cmp.Or(config.GardenClientConnection, &configv1alpha1.GardenClientConnection{})
	wrong.Require(connection.Kubeconfig == "", "the Gardenlet's spec.config.gardenClientConnection.kubeconfig is set, but the gardenlet gets a bootstrap token: leave it out")
	connection.KubeconfigSecret = r.secretRef(connection.KubeconfigSecret, "gardenlet-kubeconfig")
	connection.BootstrapKubeconfig = r.secretRef(connection.BootstrapKubeconfig, "gardenlet-kubeconfig-bootstrap")
	wrong.Require(*connection.KubeconfigSecret != *connection.BootstrapKubeconfig,
		"the Gardenlet's spec.config.gardenClientConnection names one Secret as both kubeconfigSecret and bootstrapKubeconfig")
	config.GardenClientConnection = connection
}

// repositoryFault says why the garden cluster would refuse this repository, or
// returns "". When a gardenlet starts, it registers the repository for its
// self-upgrades, and exits if that fails.
func repositoryFault(oci gardencorev1.OCIRepository) string {
	given := func(field *string) bool { return ptr.Deref(field, "") != "" }
	switch {
	case oci == gardencorev1.OCIRepository{}:
		return "" // no self-upgrades
	case oci.Ref != nil && (given(oci.Repository) || given(oci.Tag) || given(oci.Digest)):
		return "has a ref, so leave out repository, tag and digest"
	case !given(oci.Ref) && (!given(oci.Repository) || !given(oci.Tag) && !given(oci.Digest)):
		return "needs a ref, or a repository with a tag or digest"
	case oci.Ref == nil && oci.Digest != nil && !strings.HasPrefix(*oci.Digest, "sha256:"):
		return "has a digest that does not start with sha256:"
	}
	return ""
}

func (r *request) secretRef(given *corev1.SecretReference, name string) *corev1.SecretReference {
	given = cmp.Or(given, &corev1.SecretReference{})
	return &corev1.SecretReference{Name: cmp.Or(given.Name, name), Namespace: cmp.Or(given.Namespace, r.namespace)}
}

// decodeConfiguration decodes spec.config, and refuses unknown fields.
// Gardener's own decoder would silently drop a misspelt one.
func decodeConfiguration(raw runtime.RawExtension) (*configv1alpha1.GardenletConfiguration, error) {
	var data []byte
	var err error
	if raw.Object != nil {
		data, err = json.Marshal(raw.Object)
	} else {
		data, err = yaml.YAMLToJSONStrict(raw.Raw)
	}
	if err != nil {
		return nil, err
	}
	config := &configv1alpha1.GardenletConfiguration{}
	unknown, err := strictjson.UnmarshalStrict(data, config)
	if err := errors.Join(append(unknown, err)...); err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), "\n", ", "))
	}
	want := metav1.TypeMeta{APIVersion: configv1alpha1.SchemeGroupVersion.String(), Kind: "GardenletConfiguration"}
	if cmp.Or(config.APIVersion, want.APIVersion) != want.APIVersion || cmp.Or(config.Kind, want.Kind) != want.Kind {
		return nil, fmt.Errorf("it is a %s %s, not a %s %s", config.APIVersion, config.Kind, want.APIVersion, want.Kind)
	}
	config.TypeMeta = want
	return config, nil
}
