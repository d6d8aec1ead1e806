# kubeadm makes only the certificates and a kubeconfig from this.
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
# The name need not resolve: the tunnel ends on the machine's loopback, and the
# client checks the server's certificate against it.
controlPlaneEndpoint: api.demo.test:6443
apiServer:
  certSANs: [127.0.0.1] # for kube-controller-manager, on the same machine
encryptionAlgorithm: ECDSA-P256
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  # kubeadm wants one and refuses loopback. It only goes into certificates.
  advertiseAddress: 192.0.2.1
