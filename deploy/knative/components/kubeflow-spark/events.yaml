# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: kubeflow-spark
  namespace: usher-system
  annotations:
    features.knative.dev/apiserversource-skip-permissions-check: 'true'
spec:
  serviceAccountName: usher-sources
  mode: Resource
  namespaceSelector: {}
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
