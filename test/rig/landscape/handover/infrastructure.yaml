apiVersion: v1
kind: Secret
metadata:
  name: cloudprovider
  namespace: {{.Namespace}}
stringData:
  account: "{{.Name}}"
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Infrastructure
metadata:
  name: "{{.Name}}"
  namespace: {{.Namespace}}
spec:
  type: local
  region: local
  secretRef:
    name: cloudprovider
---
# Without values, it points at the first machine.
apiVersion: extensions.gardener.cloud/v1alpha1
kind: DNSRecord
metadata:
  name: {{.Name}}-external
  namespace: {{.Namespace}}
spec:
  type: local
  name: {{.Domain}}
  secretRef:
    name: cloudprovider
