# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
{{- if .Values.knative.enabled }}
---
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: usher
  namespace: usher-system
  annotations:
    messaging.knative.dev/async-handler: 'true'
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  delivery:
    retry: 20
    backoffPolicy: linear
    backoffDelay: PT1S
    timeout: PT100S
{{- end }}
{{- if .Values.knative.enabled }}
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: usher
  namespace: usher-system
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  broker: usher
  filters:
  - any:
    - prefix:
        type: dev.knative.apiserver.
    - exact:
        type: dev.knative.sources.ping
    - exact:
        type: dev.kueue-usher.continue
  subscriber:
    ref:
      apiVersion: serving.knative.dev/v1
      kind: Service
      name: usher
    {{- if .Values.knative.oidc }}
    audience: kueue-usher.dev
    {{- end }}
{{- end }}
{{- if .Values.knative.enabled }}
---
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: kueue
  namespace: usher-system
  annotations:
    features.knative.dev/apiserversource-skip-permissions-check: 'true'
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  serviceAccountName: usher-sources
  mode: Resource
  {{- if not .Values.namespaces }}
  namespaceSelector: {}
  {{- end }}
  {{- if .Values.namespaces }}
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: In
      values: {{ toJson .Values.namespaces }}
  {{- end }}
  resources:
    - apiVersion: kueue.x-k8s.io/v1beta2
      kind: Workload
      selector:
        matchLabels:
          kueue-usher.dev/managed: 'true'
    - apiVersion: v1
      kind: Pod
      selector:
        matchLabels:
          kueue-usher.dev/managed: 'true'
    - apiVersion: kueue.x-k8s.io/v1beta2
      kind: WorkloadPriorityClass
    - apiVersion: scheduling.k8s.io/v1
      kind: PriorityClass
    - apiVersion: v1
      kind: LimitRange
    - apiVersion: node.k8s.io/v1
      kind: RuntimeClass
    {{- if .Values.fairSharing }}
    - apiVersion: kueue-usher.dev/v1alpha1
      kind: FairSharingPolicy
    {{- end }}
  sink:
    ref:
      apiVersion: eventing.knative.dev/v1
      kind: Broker
      name: usher
{{- end }}
{{- if .Values.knative.enabled }}
---
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  name: sweep
  namespace: usher-system
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  schedule: '*/2 * * * *'
  sink:
    ref:
      apiVersion: eventing.knative.dev/v1
      kind: Broker
      name: usher
{{- end }}
{{- if and .Values.knative.enabled .Values.operators.apache }}
---
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: apache-spark
  namespace: usher-system
  annotations:
    features.knative.dev/apiserversource-skip-permissions-check: 'true'
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  serviceAccountName: usher-sources
  mode: Resource
  {{- if not .Values.namespaces }}
  namespaceSelector: {}
  {{- end }}
  {{- if .Values.namespaces }}
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: In
      values: {{ toJson .Values.namespaces }}
  {{- end }}
  resources:
  - apiVersion: spark.apache.org/v1
    kind: SparkApplication
    selector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
  - apiVersion: spark.apache.org/v1
    kind: SparkCluster
    selector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
  sink:
    ref:
      apiVersion: eventing.knative.dev/v1
      kind: Broker
      name: usher
{{- end }}
{{- if and .Values.knative.enabled .Values.operators.kubeflow }}
---
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: kubeflow-spark
  namespace: usher-system
  annotations:
    features.knative.dev/apiserversource-skip-permissions-check: 'true'
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  serviceAccountName: usher-sources
  mode: Resource
  {{- if not .Values.namespaces }}
  namespaceSelector: {}
  {{- end }}
  {{- if .Values.namespaces }}
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: In
      values: {{ toJson .Values.namespaces }}
  {{- end }}
  resources:
  - apiVersion: sparkoperator.k8s.io/v1beta2
    kind: SparkApplication
    selector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
  sink:
    ref:
      apiVersion: eventing.knative.dev/v1
      kind: Broker
      name: usher
{{- end }}
{{- if .Values.knative.oidc }}
---
apiVersion: eventing.knative.dev/v1alpha1
kind: EventPolicy
metadata:
  name: usher
  namespace: usher-system
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  to:
  - ref:
      apiVersion: eventing.knative.dev/v1
      kind: Broker
      name: usher
  from:
  - sub: system:serviceaccount:usher-system:*
{{- end }}
