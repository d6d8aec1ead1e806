# The rights that diagnose.ReadStatus and diagnose.Archive need besides those of
# bootstrap.yaml and handover.yaml, for the same ServiceAccount. Fill in the
# Worker's namespace:
#
#   sed 's/WORKER_NAMESPACE/shoot--garden--root/g' diagnose.yaml | kubectl apply -f -
#
# Each is optional: what is denied is listed as missing. The archive does need
# handover.yaml's "list" on Secrets, to know what it must hide.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gardenboot-diagnose
  namespace: WORKER_NAMESPACE
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [bastions]
    verbs: [list]
  - apiGroups: [machine.sapcloud.io]
    resources: [machineclasses]
    verbs: [list]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  # For an extension's logs, grant these two rules in its namespace extension-* too.
  - apiGroups: [""]
    resources: [pods, events]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gardenboot-diagnose
  namespace: WORKER_NAMESPACE
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gardenboot-diagnose
subjects:
  - kind: ServiceAccount
    name: gardenboot
    namespace: WORKER_NAMESPACE
---
# To find the namespaces extension-*.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gardenboot-diagnose:WORKER_NAMESPACE
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gardenboot-diagnose:WORKER_NAMESPACE
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gardenboot-diagnose:WORKER_NAMESPACE
subjects:
  - kind: ServiceAccount
    name: gardenboot
    namespace: WORKER_NAMESPACE
