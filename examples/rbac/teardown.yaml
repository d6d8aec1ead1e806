# The rights that handover.Destroy needs besides those of bootstrap.yaml and
# handover.yaml, for the same ServiceAccount. Fill in the Worker's namespace:
#
#   sed 's/WORKER_NAMESPACE/shoot--garden--root/g' teardown.yaml | kubectl apply -f -
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gardenboot-teardown
  namespace: WORKER_NAMESPACE
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [bastions, dnsrecords, workers, infrastructures]
    verbs: [list, patch, delete]
  # To take a migration back.
  - apiGroups: [extensions.gardener.cloud]
    resources: [workers/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gardenboot-teardown
  namespace: WORKER_NAMESPACE
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gardenboot-teardown
subjects:
  - kind: ServiceAccount
    name: gardenboot
    namespace: WORKER_NAMESPACE
