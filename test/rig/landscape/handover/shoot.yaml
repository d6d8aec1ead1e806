# What gardenadm init reads. The Cluster is made of the Shoot and the CloudProfile.
apiVersion: core.gardener.cloud/v1beta1
kind: Project
metadata:
  name: dev
spec:
  namespace: garden
---
apiVersion: core.gardener.cloud/v1beta1
kind: CloudProfile
metadata:
  name: local
spec:
  type: local
  regions: [{name: local, zones: [{name: local-a}]}]
  kubernetes:
    versions: [{version: 1.34.3}]
  machineTypes: [{name: small, cpu: "2", gpu: "0", memory: 8Gi}]
  machineImages:
    - name: sandbox
      versions: [{version: 1.0.0, cri: [{name: containerd}]}]
---
apiVersion: core.gardener.cloud/v1beta1
kind: Shoot
metadata:
  name: "{{.Name}}"
  namespace: garden
spec:
  cloudProfile:
    name: local
  credentialsBindingName: cloud
  region: local
  kubernetes:
    version: 1.34.3
  dns:
    domain: {{.Name}}.dev.test
    providers: [{type: local, primary: true}]
  networking: {type: calico, nodes: 10.0.0.0/16, pods: 10.3.0.0/16, services: 10.4.0.0/16}
  provider:
    type: local
    workers:
      - name: control-plane
        controlPlane:
          exposure: {extension: {}}
        machine:
          type: small
          image: {name: sandbox, version: 1.0.0}
        minimum: 1
        maximum: 1
        zones: [local-a]
      - name: worker
        machine:
          type: small
          image: {name: sandbox, version: 1.0.0}
        minimum: 1
        maximum: 9
        zones: [local-a]
