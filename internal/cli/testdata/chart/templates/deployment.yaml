apiVersion: apps/v1
kind: Deployment
metadata:
  name: gardenlet
  namespace: {{ .Release.Namespace }}
spec:
  selector:
    matchLabels: {role: gardenlet}
  template:
    metadata:
      labels: {role: gardenlet}
    spec:
      containers:
        - {name: gardenlet, image: never-pulled}
