# The rights that bootstrap.Run and bootstrap.Attach need for one Worker and its
# Bastion. The namespace must exist. Fill in that and the Worker's name:
#
#   sed 's/WORKER_NAMESPACE/shoot--garden--root/g; s/WORKER_NAME/root/g' bootstrap.yaml | kubectl apply -f -
#
# The end-to-end tests run under this file. Every "watch" is optional: without
# it, waits poll. Kubernetes cannot narrow "create" to a name, so this account
# can make any Secret, Worker or Bastion in the namespace.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gardenboot
  namespace: WORKER_NAMESPACE
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gardenboot
  namespace: WORKER_NAMESPACE
rules:
  # "list" finds a second Worker. Attach needs neither "create" nor "patch".
  # Worker.Destroy also needs "delete".
  - apiGroups: [extensions.gardener.cloud]
    resources: [workers]
    verbs: [list, create]
  - apiGroups: [extensions.gardener.cloud]
    resources: [workers]
    resourceNames: ["WORKER_NAME"]
    verbs: [get, watch, patch]
  - apiGroups: [machine.sapcloud.io]
    resources: [machines]
    verbs: [list, watch]
  - apiGroups: [machine.sapcloud.io]
    resources: [machinedeployments]
    verbs: [list]

  # For the machines' host keys and the Bastion's keys.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  # With Config.SSH.HostKeys, this is needed only to verify the first connection.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [gardenboot-host-keys]
    verbs: [get, patch]

  # The rest is needed only with a Bastion, which has the Worker's name unless
  # you give it another. bastion.List also needs "list".
  - apiGroups: [extensions.gardener.cloud]
    resources: [bastions]
    verbs: [create]
  - apiGroups: [extensions.gardener.cloud]
    resources: [bastions]
    resourceNames: ["WORKER_NAME"]
    verbs: [get, watch, patch, delete]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [gardenboot-bastion-WORKER_NAME]
    verbs: [get, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gardenboot
  namespace: WORKER_NAMESPACE
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gardenboot
subjects:
  - kind: ServiceAccount
    name: gardenboot
    namespace: WORKER_NAMESPACE
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gardenboot:WORKER_NAMESPACE
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [clusters]
    resourceNames: ["WORKER_NAMESPACE"]
    verbs: [get]
  # To refuse a cluster that Gardener manages; not needed with Config.AllowManaged.
  # Only "garden" is read, but a Role cannot be put in a namespace that is missing.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [gardenlet, gardener-operator]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gardenboot:WORKER_NAMESPACE
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gardenboot:WORKER_NAMESPACE
subjects:
  - kind: ServiceAccount
    name: gardenboot
    namespace: WORKER_NAMESPACE
