apiVersion: v1
kind: Secret
metadata:
  annotations:
    gardenboot/format: "1"
  labels:
    app.kubernetes.io/managed-by: gardenboot
  name: gardenboot-host-keys
  namespace: shoot--garden--root
data:
  # {"exceptClasses":["older-class"]}
  proof_due_user-data_cloud_config: eyJleGNlcHRDbGFzc2VzIjpbIm9sZGVyLWNsYXNzIl19
  # 64 times "0"
  proof_secret: MDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMDAwMA==
