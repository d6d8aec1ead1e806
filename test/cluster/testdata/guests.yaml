# The tests add this to examples/kubeadm/kubeadm.yaml, for guests that are slow
# and have no registry. hack/add-kubernetes.sh has made their images.
InitConfiguration:
  patches: {directory: /etc/kubeadm-patches}
  # There are no images of CoreDNS and kube-proxy.
  skipPhases: [addon]
  timeouts: {controlPlaneComponentHealthCheck: 15m, kubeletHealthCheck: 10m, kubernetesAPICall: 5m}
JoinConfiguration:
  timeouts: {discovery: 10m, kubeletHealthCheck: 10m, tlsBootstrap: 10m, kubernetesAPICall: 5m}
ClusterConfiguration:
  imageRepository: images.invalid
  etcd: {local: {imageTag: 3.4.16}}
  # An emulated guest needs many seconds for each RSA key.
  encryptionAlgorithm: ECDSA-P256
  controllerManager:
    extraArgs:
      # A lease that is renewed too late would end the program.
      - {name: leader-elect, value: "false"}
      - {name: node-monitor-grace-period, value: 5m}
      - {name: controllers, value: "csrapproving,csrsigning,nodeipam,nodelifecycle,serviceaccount,root-ca-cert-publisher,clusterrole-aggregation"}
  scheduler:
    extraArgs: [{name: leader-elect, value: "false"}]
