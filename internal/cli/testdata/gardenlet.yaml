apiVersion: seedmanagement.gardener.cloud/v1alpha1
kind: Gardenlet
metadata: {name: seed-1, namespace: garden}
spec:
  config:
    apiVersion: gardenlet.config.gardener.cloud/v1alpha1
    kind: GardenletConfiguration
    gardenClientConnection: {gardenClusterAddress: "https://garden.test"}
    seedConfig:
      spec:
        provider: {type: local}
        ingress: {domain: ingress.seed-1.test, controller: {kind: nginx}}
