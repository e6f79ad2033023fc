# What `usher explain`, `list` and `wait` read in a namespace, for whoever may view, edit or administer it.
# Each component adds its own kinds of job.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads, localqueues]
    verbs: [get, list, watch]
---
# The rest of what `usher explain` reads is cluster-scoped, which no RoleBinding reaches. This shows every
# team's quota, so whom to bind it to is the administrator's choice.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-view-queues
rules:
  - apiGroups: [kueue.x-k8s.io]
    resources: [clusterqueues, cohorts, resourceflavors, topologies, workloadpriorityclasses, admissionchecks]
    verbs: [get, list]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list]
