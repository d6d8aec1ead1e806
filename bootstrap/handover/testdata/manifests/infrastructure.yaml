apiVersion: v1
kind: Secret
metadata:
  name: cloudprovider
  namespace: shoot--garden--root
stringData:
  account: hunter2-cloud
---
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Infrastructure
metadata:
  name: root
  namespace: shoot--garden--root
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
  name: root-external
  namespace: shoot--garden--root
spec:
  type: local
  name: api.root.example
  secretRef:
    name: cloudprovider
