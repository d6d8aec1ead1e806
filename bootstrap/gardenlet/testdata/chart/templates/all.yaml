{{- $connection := .Values.config.gardenClientConnection -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gardenlet
  namespace: {{ .Release.Namespace }}
spec:
  replicas: {{ .Values.replicaCount }}
  selector:
    matchLabels: {role: gardenlet}
  template:
    metadata:
      labels: {{ merge (dict "role" "gardenlet") (.Values.podLabels | default dict) | toJson }}
    spec:
      containers:
      - name: gardenlet
        image: {{ .Values.image.repository }}:{{ .Values.image.tag }}
      volumes:
      - name: gardenlet-config
        configMap:
          name: {{ include "config.name" . }}
---
# Helm would install a Job after the Deployment. It also has no namespace.
apiVersion: batch/v1
kind: Job
metadata:
  name: late
  annotations:
    kubernetes: {{ .Capabilities.KubeVersion.Version }}
---
# Nothing but a comment.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "config.name" . }}
  namespace: {{ .Release.Namespace }}
data:
  config.yaml: {{ dict "seedConfig" .Values.config.seedConfig "gardenClientConnection" (pick $connection "kubeconfigSecret") | toJson | quote }}
{{- with $connection.bootstrapKubeconfig }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .name }}
  namespace: {{ .namespace }}
data:
  kubeconfig: {{ .kubeconfig | b64enc }}
{{- end }}
