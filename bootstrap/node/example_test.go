package node_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/gardenboot/gardenboot/bootstrap"
	"github.com/gardenboot/gardenboot/bootstrap/node"
)

func Example() {
	ctx := context.Background()
	cluster := fake.NewClientBuilder().WithObjects(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "metal-1"},
		Spec:       corev1.NodeSpec{Taints: []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized"}}},
	}).Build()

	result, err := node.Initialize(ctx, cluster, bootstrap.Machine{
		Name: "metal-1", SelfManaged: true, ProviderID: "hrobot://321", Zone: "fsn1-dc14",
		Addresses: []corev1.NodeAddress{{Type: corev1.NodeExternalIP, Address: "203.0.113.11"}},
	})
	if err != nil {
		fmt.Println(err)
		return
	}
	for _, change := range result.Changes {
		fmt.Println(change)
	}
	fmt.Println(node.Targets(ctx, cluster, node.TargetOptions{}))
	// Output:
	// set addresses ExternalIP 203.0.113.11, Hostname metal-1
	// set provider ID "hrobot://321"
	// labelled zone fsn1-dc14, self-managed true
	// removed the uninitialized taint
	// [metal-1 hrobot://321 203.0.113.11] <nil>
}

// The token is valid only while the machine joins.
func ExampleNewJoinToken() {
	admit := func(ctx context.Context, c client.Client, cluster *rest.Config, join func(kubeconfig []byte) error) (err error) {
		token, err := node.NewJoinToken(ctx, c, 15*time.Minute, node.KubeadmJoinGroup)
		if err != nil {
			return err
		}
		defer func() { err = errors.Join(err, token.Revoke(ctx, c)) }()
		kubeconfig, err := token.Kubeconfig(cluster)
		if err != nil {
			return err
		}
		return join(kubeconfig)
	}
	_ = admit
}
