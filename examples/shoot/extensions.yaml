apiVersion: core.gardener.cloud/v1beta1
kind: ControllerRegistration
metadata:
  name: provider-local
  annotations:
    security.gardener.cloud/pod-security-enforce: privileged
spec:
  deployment:
    deploymentRefs: [{name: provider-local}]
  resources:
    - {kind: Bastion, type: local}
    - {kind: ControlPlane, type: local}
    - {kind: DNSRecord, type: local}
    - {kind: Infrastructure, type: local}
    - {kind: OperatingSystemConfig, type: local}
    - {kind: SelfHostedShootExposure, type: local}
    - {kind: Worker, type: local}
---
apiVersion: core.gardener.cloud/v1
kind: ControllerDeployment
metadata:
  name: provider-local
helm:
  ociRepository:
    ref: registry.invalid/charts/provider-local:v1.155.2
  values:
    imageVectorOverwrite:
      images:
        - name: machine-controller-manager-provider-local
          ref: registry.invalid/machine-controller-manager-provider-local:v1.155.2
---
# Only gardenadm init installs the network's extension.
apiVersion: core.gardener.cloud/v1beta1
kind: ControllerRegistration
metadata:
  name: networking-calico
spec:
  deployment:
    deploymentRefs: [{name: networking-calico}]
  resources:
    - {kind: Network, type: calico}
---
apiVersion: core.gardener.cloud/v1
kind: ControllerDeployment
metadata:
  name: networking-calico
helm:
  ociRepository:
    ref: registry.invalid/charts/networking-calico:v1.0.0
