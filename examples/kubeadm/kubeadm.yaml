# The installer fills in the fields in double braces for each machine. "kubeadm init"
# and "kubeadm join" each read the documents that concern them.
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint:
  advertiseAddress: "{{.IP}}"
nodeRegistration:
  name: "{{.NodeName}}"
  # The kubelet leaves its Node's addresses to the installer, which takes them from the inventory.
  kubeletExtraArgs: [{name: cloud-provider, value: external}]
# kubeadm always makes a join token, which would last a day. The installer makes its own.
bootstrapTokens: [{ttl: 1s}]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: JoinConfiguration
discovery:
  file: {kubeConfigPath: "{{.TokenFile}}"}
nodeRegistration:
  name: "{{.NodeName}}"
  kubeletExtraArgs: [{name: cloud-provider, value: external}]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: "{{.Version}}"
networking:
  podSubnet: "{{.PodSubnet}}"
apiServer:
  # With this, "kubectl logs" and "exec" verify the kubelet's serving certificate.
  extraArgs: [{name: kubelet-certificate-authority, value: /etc/kubernetes/pki/ca.crt}]
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
serverTLSBootstrap: true
