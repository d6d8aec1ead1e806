# The rights that the operator needs besides those of bootstrap.yaml, handover.yaml
# and teardown.yaml in ../rbac, for the same ServiceAccount. Fill in the Worker's namespace:
#
#   sed 's/WORKER_NAMESPACE/shoot--garden--root/g' rbac.yaml | kubectl apply -f -
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gardenboot-operator
  namespace: WORKER_NAMESPACE
rules:
  # Every controller with a Runner needs these, also one that only bootstraps.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: ["WORKER_NAMESPACE"]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [gardenboot-owner, gardenboot-handover]
    verbs: [get, update, delete]
  - apiGroups: [extensions.gardener.cloud]
    resources: [bastions]
    verbs: [list]

  # These are for the example's own kind, its Secret and the leader election.
  - apiGroups: [example.gardenboot.test]
    resources: [installations]
    verbs: [get, list, watch, update]
  - apiGroups: [example.gardenboot.test]
    resources: [installations/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gardenboot-operator
  namespace: WORKER_NAMESPACE
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gardenboot-operator
subjects:
  - kind: ServiceAccount
    name: gardenboot
    namespace: WORKER_NAMESPACE
---
# Every controller with a Runner needs this too, to refuse an object whose
# Worker has moved to another namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gardenboot-operator:WORKER_NAMESPACE
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [gardenboot-owner]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gardenboot-operator:WORKER_NAMESPACE
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gardenboot-operator:WORKER_NAMESPACE
subjects:
  - kind: ServiceAccount
    name: gardenboot
    namespace: WORKER_NAMESPACE
