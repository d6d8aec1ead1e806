apiVersion: v1
kind: Namespace
metadata:
  name: garden
---
apiVersion: core.gardener.cloud/v1beta1
kind: Project
metadata:
  name: garden
spec:
  namespace: garden
---
apiVersion: security.gardener.cloud/v1alpha1
kind: CredentialsBinding
metadata:
  name: cloud
  namespace: garden
provider:
  type: local
credentialsRef:
  apiVersion: v1
  kind: Secret
  name: cloud
  namespace: garden
