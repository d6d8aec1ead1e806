# A Shoot of one machine, on the fake AWS of bootstraptest. Its Machine reports a name and no IP.
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Worker
metadata: {name: root, namespace: shoot--dev--root}
spec:
  type: aws
  region: eu-west-1
  secretRef: {name: cloudprovider}
  pools:
    - name: control-plane
      # As Gardener computes it from the Shoot. With another, gardenadm init would replace the machines.
      nodeAgentSecretName: gardener-node-agent-control-plane-73942485e265e3eb
      machineType: m5.large
      machineImage: {name: gardenlinux, version: 1.0.0}
      minimum: 1
      maximum: 1
      maxSurge: 1
      maxUnavailable: 0
      zones: [eu-west-1a]
      volume: {size: 50Gi}
      nodeTemplate: {capacity: {cpu: "2", gpu: "0", memory: 8Gi}}
---
apiVersion: v1
kind: Secret
metadata: {name: cloudprovider, namespace: shoot--dev--root}
stringData: {accessKeyID: none}
---
apiVersion: core.gardener.cloud/v1beta1
kind: Project
metadata: {name: dev}
spec: {namespace: garden}
---
apiVersion: core.gardener.cloud/v1beta1
kind: CloudProfile
metadata:
  name: aws
spec:
  type: aws
  regions: [{name: eu-west-1, zones: [{name: eu-west-1a}]}]
  kubernetes:
    versions: [{version: 1.34.3}]
  machineTypes: [{name: m5.large, cpu: "2", gpu: "0", memory: 8Gi}]
  machineImages:
    - name: gardenlinux
      versions: [{version: 1.0.0, cri: [{name: containerd}]}]
---
apiVersion: core.gardener.cloud/v1beta1
kind: Shoot
metadata:
  name: root
  namespace: garden
spec:
  cloudProfile:
    name: aws
  credentialsBindingName: cloud
  region: eu-west-1
  kubernetes:
    version: 1.34.3
  dns:
    domain: root.example
    providers: [{type: aws, primary: true}]
  networking: {type: calico, nodes: 10.0.0.0/16, pods: 10.3.0.0/16, services: 10.4.0.0/16}
  provider:
    type: aws
    workers:
      - name: control-plane
        controlPlane:
          exposure: {extension: {}}
        machine:
          type: m5.large
          image: {name: gardenlinux, version: 1.0.0}
        minimum: 1
        maximum: 1
        zones: [eu-west-1a]
        volume: {size: 50Gi}
