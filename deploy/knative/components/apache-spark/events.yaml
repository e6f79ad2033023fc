# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: apache-spark
  namespace: usher-system
  annotations:
    features.knative.dev/apiserversource-skip-permissions-check: 'true'
spec:
  serviceAccountName: usher-sources
  mode: Resource
  namespaceSelector: {}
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
