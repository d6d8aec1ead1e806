apiVersion: extensions.gardener.cloud/v1alpha1
kind: Worker
metadata: {name: root, namespace: shoot--dev--root}
spec:
  type: aws
  region: eu-west-1
  secretRef: {name: cloudprovider}
  pools:
    - name: control-plane
      machineType: m5.large
      machineImage: {name: gardenlinux, version: 1.0.0}
      minimum: 2
      maximum: 2
      maxSurge: 1
      maxUnavailable: 0
      zones: [eu-west-1a]
---
apiVersion: v1
kind: Secret
metadata: {name: cloudprovider, namespace: shoot--dev--root}
stringData: {accessKeyID: none}
---
apiVersion: core.gardener.cloud/v1beta1
kind: CloudProfile
metadata: {name: aws}
spec: {type: aws}
---
apiVersion: core.gardener.cloud/v1beta1
kind: Shoot
metadata: {name: root, namespace: garden-dev}
spec:
  cloudProfile: {name: aws}
  region: eu-west-1
  provider: {type: aws}
