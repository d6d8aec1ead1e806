# What gardenadm init reads. The Cluster is made of the Shoot and the CloudProfile.
apiVersion: core.gardener.cloud/v1beta1
kind: Project
metadata:
  name: dev
spec:
  namespace: garden-dev
---
apiVersion: core.gardener.cloud/v1beta1
kind: CloudProfile
metadata:
  name: local
spec:
  type: local
---
apiVersion: core.gardener.cloud/v1beta1
kind: Shoot
metadata:
  name: "{{.Name}}"
  namespace: garden-dev
spec:
  cloudProfile:
    name: local
  region: local
  provider:
    type: local
