# The rights that handover.Run needs besides those of bootstrap.yaml, for the
# same ServiceAccount. Fill in the Worker's namespace:
#
#   sed 's/WORKER_NAMESPACE/shoot--garden--root/g' handover.yaml | kubectl apply -f -
#
# The end-to-end tests run under this file. Every "watch" is optional: without
# it, waits poll. This account can read every Secret in the namespace, the
# cloud's credentials included.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: gardenboot-handover
  namespace: WORKER_NAMESPACE
rules:
  # Add "update" if the manifests hold this Namespace with labels or annotations.
  # Creating it takes "create" in the ClusterRole.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: ["WORKER_NAMESPACE"]
    verbs: [get]

  # "list" finds the SSH key pair and the Secrets of the ShootState.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list]
  # Add the names of the other Secrets that your manifests put in the namespace.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [cloudprovider, gardenboot-user-data, kubeconfig]
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  # Add the names of the ConfigMaps that your manifests put in the namespace.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [gardenboot-handover]
    verbs: [get, update]

  # Each one in the namespace is migrated, whatever its name.
  - apiGroups: [extensions.gardener.cloud]
    resources: [infrastructures, dnsrecords]
    verbs: [get, list, watch, create, patch]

  # The rest is not needed with Config.SkipMigration.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [machine-controller-manager]
    verbs: [get, watch]
  - apiGroups: [apps]
    resources: [deployments/scale]
    resourceNames: [machine-controller-manager]
    verbs: [patch]
  # For the ShootState. Add "get" on whatever an extension lists in its
  # status.resources, unless that is a Secret.
  - apiGroups: [machine.sapcloud.io]
    resources: [machinesets]
    verbs: [list]
  - apiGroups: [extensions.gardener.cloud]
    resources: [containerruntimes, controlplanes, extensions, networks, operatingsystemconfigs, selfhostedshootexposures]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: gardenboot-handover
  namespace: WORKER_NAMESPACE
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: gardenboot-handover
subjects:
  - kind: ServiceAccount
    name: gardenboot
    namespace: WORKER_NAMESPACE
---
# Not needed if the Cluster exists, and is neither among the companions nor made
# of a Shoot and a CloudProfile.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gardenboot-handover:WORKER_NAMESPACE
rules:
  - apiGroups: [extensions.gardener.cloud]
    resources: [clusters]
    verbs: [create]
  - apiGroups: [extensions.gardener.cloud]
    resources: [clusters]
    resourceNames: ["WORKER_NAMESPACE"]
    verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gardenboot-handover:WORKER_NAMESPACE
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gardenboot-handover:WORKER_NAMESPACE
subjects:
  - kind: ServiceAccount
    name: gardenboot
    namespace: WORKER_NAMESPACE
