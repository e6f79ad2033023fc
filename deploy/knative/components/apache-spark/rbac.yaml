# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-apache-spark
rules:
- apiGroups:
  - spark.apache.org
  resources:
  - sparkapplications
  - sparkclusters
  verbs:
  - get
  - list
  - patch
- apiGroups:
  - spark.apache.org
  resources:
  - sparkapplications/finalizers
  - sparkclusters/finalizers
  verbs:
  - update
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-apache-spark
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher-apache-spark
subjects:
- kind: ServiceAccount
  name: usher
  namespace: usher-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-sources-apache-spark
rules:
- apiGroups:
  - spark.apache.org
  resources:
  - sparkapplications
  - sparkclusters
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-sources-apache-spark
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher-sources-apache-spark
subjects:
- kind: ServiceAccount
  name: usher-sources
  namespace: usher-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-view-apache-spark
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
rules:
- apiGroups:
  - spark.apache.org
  resources:
  - sparkapplications
  - sparkclusters
  verbs:
  - get
  - list
  - watch
