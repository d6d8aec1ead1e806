# provider-local's cloud is a Kubernetes cluster, and its credentials are a kubeconfig for it.
apiVersion: v1
kind: Secret
metadata:
  name: cloud
  namespace: garden
stringData:
  kubeconfig: PUT-THE-KUBECONFIG-HERE
