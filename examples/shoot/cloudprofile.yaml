apiVersion: core.gardener.cloud/v1beta1
kind: CloudProfile
metadata:
  name: local
spec:
  type: local
  regions:
    - name: local
      zones: [{name: "0"}, {name: "1"}, {name: "2"}]
  kubernetes:
    versions: [{version: 1.36.0}, {version: 1.34.3}, {version: 1.33.0}]
  machineTypes:
    - {name: local, cpu: "1", gpu: "0", memory: 8Gi}
    - {name: large, cpu: "4", gpu: "0", memory: 16Gi}
  machineImages:
    - name: local
      versions:
        - version: 2.0.0
          classification: preview
          cri: [{name: containerd}]
          inPlaceUpdates: {supported: true, minVersionForUpdate: 1.0.0}
        - version: 1.0.0
          cri: [{name: containerd}]
          inPlaceUpdates: {supported: true}
  providerConfig:
    apiVersion: local.provider.extensions.gardener.cloud/v1alpha1
    kind: CloudProfileConfig
    machineImages:
      - name: local
        versions:
          - {version: 2.0.0, image: "registry.invalid/node:v2.0.0"}
          - {version: 1.0.0, image: "registry.invalid/node:v1.0.0"}
    loadBalancer:
      image: registry.invalid/loadbalancer:v1.0.0
