apiVersion: v1
kind: ConfigMap
metadata:
  name: gardenboot-owner
  namespace: shoot--garden--root
  labels:
    app.kubernetes.io/managed-by: gardenboot
    gardenboot/owner: 0b6f6c0e-5a0c-4a3e-9f55-2f1d0a7c9b11
  annotations:
    gardenboot/format: "1"
data:
  uid: 0b6f6c0e-5a0c-4a3e-9f55-2f1d0a7c9b11
  owner: default/first
  finished: bootstrap/0b6f6c0e-5a0c-4a3e-9f55-2f1d0a7c9b11/1/
