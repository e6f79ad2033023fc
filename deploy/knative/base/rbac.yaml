# Usher's identities, and what they may do whatever the kind of job. Each component adds its own kinds.
apiVersion: v1
kind: Namespace
metadata:
  name: usher-system
---
# The functions.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: usher
  namespace: usher-system
  labels:
    kueue-usher.dev/format: "3"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher
rules:
  # Usher makes one Workload for each job, and one for each block of extra executors.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, create, patch, delete]
  # Kueue leaves Finished, PodsReady and the release of quota to the integration.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads/status]
    verbs: [patch]
  # A job's priority comes from a WorkloadPriorityClass, or else from a PriorityClass.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloadpriorityclasses]
    verbs: [get, list]
  # A start copies the node labels and tolerations of the admitted flavor to the job.
  - apiGroups: [kueue.x-k8s.io]
    resources: [resourceflavors]
    verbs: [get]
  # A default guarantee has to fit its queue, and a block ranks by its job's share of that queue.
  - apiGroups: [kueue.x-k8s.io]
    resources: [localqueues, clusterqueues, cohorts]
    verbs: [get, list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list]
  # A RuntimeClass adds its overhead to each pod's charge.
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list]
  # LimitRanges give pods their default requests. ResourceQuotas bound a job's waiting executors.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list]
  # Quota is given back only once a job's pods are gone. An eviction deletes those that no operator will.
  # A patch ungates a pod, or fails a driver whose executors keep crashing.
  # own-pods.yaml keeps both writes to Usher's own pods.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, patch, delete]
  # Events tell users what Usher did, in `kubectl describe`.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher
subjects:
  - kind: ServiceAccount
    name: usher
    namespace: usher-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher-sweep
  namespace: usher-system
rules:
  # The Lease records the last sweep, and where an unfinished sweep goes on.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [usher-sweep]
    verbs: [get, patch]
  # RBAC cannot limit a create by name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-sweep
  namespace: usher-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: usher-sweep
subjects:
  - kind: ServiceAccount
    name: usher
    namespace: usher-system
---
# Knative's watchers. Unless told to skip its check, Knative asks for all of get, list and watch.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: usher-sources
  namespace: usher-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-sources
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, workloadpriorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [limitranges, pods]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-sources
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher-sources
subjects:
  - kind: ServiceAccount
    name: usher-sources
    namespace: usher-system
---
# The functions give each source the token by which they know its events.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher-sources-tokens
  namespace: usher-system
rules:
  - apiGroups: [sources.knative.dev]
    resources: [apiserversources, pingsources]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-sources-tokens
  namespace: usher-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: usher-sources-tokens
subjects:
  - kind: ServiceAccount
    name: usher
    namespace: usher-system
