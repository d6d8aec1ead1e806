apiVersion: v1
kind: ConfigMap
metadata:
  name: gardenboot-handover
  namespace: shoot--garden--root
  labels:
    app.kubernetes.io/managed-by: gardenboot
  annotations:
    gardenboot/format: "1"
data:
  machine: root-control-plane-z1-5d8f7-k2x9q
  uid: 6f1c1f0e-3b0a-4c57-9a55-0d3f2f6b8a11
  init: started
