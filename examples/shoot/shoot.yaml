# A self-hosted Shoot on provider-local, whose machines are Pods.
apiVersion: core.gardener.cloud/v1beta1
kind: Shoot
metadata:
  name: demo
  namespace: garden
spec:
  cloudProfile:
    name: local
  credentialsBindingName: cloud
  region: local
  kubernetes:
    version: 1.34.3
  maintenance:
    timeWindow: {begin: 220000+0000, end: 230000+0000}
  dns:
    domain: demo.garden.local.gardener.cloud
    providers:
      - type: local
        primary: true
  networking:
    type: calico
    nodes: 10.0.0.0/16
    pods: 10.3.0.0/16
    services: 10.4.0.0/16
  provider:
    type: local
    workers:
      # gardenboot makes the first machine of this pool; gardenadm init makes all others.
      - name: control-plane
        controlPlane:
          exposure:
            extension: {}
        machine:
          type: local
          image:
            name: local
            version: 1.0.0
        minimum: 1
        maximum: 1
      - name: worker
        machine:
          type: local
          image:
            name: local
            version: 1.0.0
        minimum: 1
        maximum: 2
