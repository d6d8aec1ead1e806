apiVersion: seedmanagement.gardener.cloud/v1alpha1
kind: Gardenlet
metadata: {name: seed-1, namespace: garden}
spec:
  deployment:
    helm:
      ociRepository: {ref: "registry.invalid/charts/gardenlet:v1.155.2"}
  config:
    apiVersion: gardenlet.config.gardener.cloud/v1alpha1
    kind: GardenletConfiguration
    gardenClientConnection: {gardenClusterAddress: "https://garden.test"}
    seedConfig:
      spec:
        provider: {type: local, region: local}
        dns:
          provider: {type: local, credentialsRef: {apiVersion: v1, kind: Secret, name: dns, namespace: garden}}
          internal: {type: local, domain: internal.test, credentialsRef: {apiVersion: v1, kind: Secret, name: dns, namespace: garden}}
        networks: {pods: 10.1.0.0/16, services: 10.2.0.0/16}
        ingress: {domain: ingress.seed-1.test, controller: {kind: nginx}}
