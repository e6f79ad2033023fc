# A driver's spark.properties says how large its executors are. RBAC cannot tell those ConfigMaps from others,
# so Usher gets this right only with this component. It cannot list them, and reads only what a driver mounts.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-spark-submit
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-spark-submit
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher-spark-submit
subjects:
  - kind: ServiceAccount
    name: usher
    namespace: usher-system
