// Package cluster tests the library, the tool and examples/kubeadm on virtual
// machines that run a real containerd, kubelet and kubeadm. Its specs have the
// build tag vm; run them with "make test-cluster".
package cluster
