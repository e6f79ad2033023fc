# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: usher
  namespace: usher-system
  labels:
    kueue-usher.dev/format: '3'
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads
  verbs:
  - get
  - list
  - create
  - patch
  - delete
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads/status
  verbs:
  - patch
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloadpriorityclasses
  verbs:
  - get
  - list
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - resourceflavors
  verbs:
  - get
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - localqueues
  - clusterqueues
  - cohorts
  verbs:
  - get
  - list
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - get
  - list
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - get
  - list
- apiGroups:
  - ''
  resources:
  - limitranges
  - resourcequotas
  verbs:
  - list
- apiGroups:
  - ''
  resources:
  - pods
  verbs:
  - get
  - list
  - patch
  - delete
- apiGroups:
  - ''
  resources:
  - events
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  resourceNames:
  - usher-sweep
  verbs:
  - get
  - patch
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-sweep
  namespace: usher-system
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: usher-sweep
subjects:
- kind: ServiceAccount
  name: usher
  namespace: usher-system
{{- if .Values.knative.enabled }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: usher-sources
  namespace: usher-system
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
{{- end }}
{{- if .Values.knative.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-sources
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads
  - workloadpriorityclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ''
  resources:
  - limitranges
  - pods
  verbs:
  - get
  - list
  - watch
{{- end }}
{{- if .Values.knative.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-sources
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher-sources
subjects:
- kind: ServiceAccount
  name: usher-sources
  namespace: usher-system
{{- end }}
{{- if .Values.knative.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher-sources-tokens
  namespace: usher-system
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - sources.knative.dev
  resources:
  - apiserversources
  - pingsources
  verbs:
  - list
  - patch
{{- end }}
{{- if .Values.knative.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-sources-tokens
  namespace: usher-system
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: usher-sources-tokens
subjects:
- kind: ServiceAccount
  name: usher
  namespace: usher-system
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - workloads
  - localqueues
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-view-queues
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - kueue.x-k8s.io
  resources:
  - clusterqueues
  - cohorts
  - resourceflavors
  - topologies
  - workloadpriorityclasses
  - admissionchecks
  verbs:
  - get
  - list
- apiGroups:
  - scheduling.k8s.io
  resources:
  - priorityclasses
  verbs:
  - get
  - list
- apiGroups:
  - node.k8s.io
  resources:
  - runtimeclasses
  verbs:
  - get
  - list
{{- if .Values.operators.apache }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-apache-spark
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-apache-spark
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher-apache-spark
subjects:
- kind: ServiceAccount
  name: usher
  namespace: usher-system
{{- end }}
{{- if and .Values.knative.enabled .Values.operators.apache }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-sources-apache-spark
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
{{- end }}
{{- if and .Values.knative.enabled .Values.operators.apache }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-sources-apache-spark
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher-sources-apache-spark
subjects:
- kind: ServiceAccount
  name: usher-sources
  namespace: usher-system
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-view-apache-spark
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
{{- end }}
{{- if .Values.operators.kubeflow }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-kubeflow-spark
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - sparkoperator.k8s.io
  resources:
  - sparkapplications
  verbs:
  - get
  - list
  - patch
- apiGroups:
  - sparkoperator.k8s.io
  resources:
  - sparkapplications/finalizers
  verbs:
  - update
{{- end }}
{{- if .Values.operators.kubeflow }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-kubeflow-spark
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher-kubeflow-spark
subjects:
- kind: ServiceAccount
  name: usher
  namespace: usher-system
{{- end }}
{{- if and .Values.knative.enabled .Values.operators.kubeflow }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-sources-kubeflow-spark
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - sparkoperator.k8s.io
  resources:
  - sparkapplications
  verbs:
  - get
  - list
  - watch
{{- end }}
{{- if and .Values.knative.enabled .Values.operators.kubeflow }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-sources-kubeflow-spark
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher-sources-kubeflow-spark
subjects:
- kind: ServiceAccount
  name: usher-sources
  namespace: usher-system
{{- end }}
{{- if .Values.operators.kubeflow }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-view-kubeflow-spark
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: 'true'
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - sparkoperator.k8s.io
  resources:
  - sparkapplications
  verbs:
  - get
  - list
  - watch
{{- end }}
{{- if .Values.sparkSubmit }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-spark-submit
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - ''
  resources:
  - configmaps
  verbs:
  - get
{{- end }}
{{- if .Values.sparkSubmit }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-spark-submit
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher-spark-submit
subjects:
- kind: ServiceAccount
  name: usher
  namespace: usher-system
{{- end }}
{{- if .Values.fairSharing }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-fair-sharing
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - kueue-usher.dev
  resources:
  - fairsharingpolicies
  verbs:
  - get
  - list
- apiGroups:
  - kueue-usher.dev
  resources:
  - fairsharingpolicies/status
  verbs:
  - patch
{{- end }}
{{- if .Values.fairSharing }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-fair-sharing
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher-fair-sharing
subjects:
- kind: ServiceAccount
  name: usher
  namespace: usher-system
{{- end }}
{{- if and .Values.knative.enabled .Values.fairSharing }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-sources-fair-sharing
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - kueue-usher.dev
  resources:
  - fairsharingpolicies
  verbs:
  - get
  - list
  - watch
{{- end }}
{{- if and .Values.knative.enabled .Values.fairSharing }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-sources-fair-sharing
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher-sources-fair-sharing
subjects:
- kind: ServiceAccount
  name: usher-sources
  namespace: usher-system
{{- end }}
{{- if .Values.fairSharing }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: usher-fair-sharing
  namespace: {{ .Values.settings.USHER_KUEUE_NAMESPACE | default "kueue-system" | quote }}
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - ''
  resources:
  - configmaps
  resourceNames:
  - {{ .Values.settings.USHER_KUEUE_CONFIG_MAP | default "kueue-manager-config" | quote }}
  verbs:
  - get
  - patch
- apiGroups:
  - apps
  resources:
  - deployments
  resourceNames:
  - {{ .Values.settings.USHER_KUEUE_DEPLOYMENT | default "kueue-controller-manager" | quote }}
  verbs:
  - get
  - patch
{{- end }}
{{- if .Values.fairSharing }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: usher-fair-sharing
  namespace: {{ .Values.settings.USHER_KUEUE_NAMESPACE | default "kueue-system" | quote }}
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: usher-fair-sharing
subjects:
- kind: ServiceAccount
  name: usher
  namespace: usher-system
{{- end }}
{{- if not .Values.knative.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-watches
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
  {{- if .Values.operators.apache }}
  - apiGroups:
    - spark.apache.org
    resources:
    - sparkapplications
    verbs:
    - list
    - watch
  {{- end }}
  {{- if .Values.operators.apache }}
  - apiGroups:
    - spark.apache.org
    resources:
    - sparkclusters
    verbs:
    - list
    - watch
  {{- end }}
  {{- if .Values.operators.kubeflow }}
  - apiGroups:
    - sparkoperator.k8s.io
    resources:
    - sparkapplications
    verbs:
    - list
    - watch
  {{- end }}
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - workloads
    verbs:
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - pods
    verbs:
    - list
    - watch
  - apiGroups:
    - kueue.x-k8s.io
    resources:
    - workloadpriorityclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - scheduling.k8s.io
    resources:
    - priorityclasses
    verbs:
    - list
    - watch
  - apiGroups:
    - ''
    resources:
    - limitranges
    verbs:
    - list
    - watch
  - apiGroups:
    - node.k8s.io
    resources:
    - runtimeclasses
    verbs:
    - list
    - watch
  {{- if .Values.fairSharing }}
  - apiGroups:
    - kueue-usher.dev
    resources:
    - fairsharingpolicies
    verbs:
    - list
    - watch
  {{- end }}
{{- end }}
{{- if not .Values.knative.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-watches
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher-watches
subjects:
- kind: ServiceAccount
  name: usher
  namespace: usher-system
{{- end }}
{{- if .Values.knative.oidc }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: usher-authentication
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
rules:
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
{{- end }}
{{- if .Values.knative.oidc }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: usher-authentication
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: usher-authentication
subjects:
- kind: ServiceAccount
  name: usher
  namespace: usher-system
{{- end }}
