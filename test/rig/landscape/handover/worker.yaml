# Without a userDataSecretRef, the pool gets user data that creates the login.
apiVersion: extensions.gardener.cloud/v1alpha1
kind: Worker
metadata:
  name: "{{.Name}}"
  namespace: {{.Namespace}}
spec:
  type: local
  region: local
  secretRef:
    name: cloudprovider
  pools:
    - name: control-plane
      # As Gardener computes it from the Shoot. With another, gardenadm init would replace the machines.
      nodeAgentSecretName: gardener-node-agent-control-plane-08ff94ab58423ed1
      machineType: small
      machineImage:
        name: sandbox
        version: 1.0.0
      minimum: 1
      maximum: 1
      maxSurge: 1
      maxUnavailable: 0
      zones: [local-a]
{{- if .Workers}}
    - name: worker
      nodeAgentSecretName: gardener-node-agent-worker-08ff94ab58423ed1
      machineType: small
      machineImage:
        name: sandbox
        version: 1.0.0
      minimum: {{.Workers}}
      maximum: {{.Workers}}
      maxSurge: 1
      maxUnavailable: 0
      zones: [local-a]
{{- end}}
