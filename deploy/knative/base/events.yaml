# One pod for everything that is there wherever Kueue is. Each resource has a watch and a sender of
# its own, so busy pods delay neither Workloads nor the classes.
apiVersion: sources.knative.dev/v1
kind: ApiServerSource
metadata:
  name: kueue
  namespace: usher-system
  annotations:
    # Knative otherwise reviews each verb on each resource in each namespace, whenever a namespace is
    # created. With this, a source stops and is not Ready while one of its watches fails.
    features.knative.dev/apiserversource-skip-permissions-check: "true"
spec:
  serviceAccountName: usher-sources
  mode: Resource
  # Every namespace. Without a selector, a source watches only its own.
  namespaceSelector: {}
  resources:
    - apiVersion: kueue.x-k8s.io/v1beta2
      kind: Workload
      selector:
        matchLabels:
          kueue-usher.dev/managed: "true"
    - apiVersion: v1
      kind: Pod
      selector:
        matchLabels:
          kueue-usher.dev/managed: "true"
    - apiVersion: kueue.x-k8s.io/v1beta2
      kind: WorkloadPriorityClass
    - apiVersion: scheduling.k8s.io/v1
      kind: PriorityClass
    - apiVersion: v1
      kind: LimitRange
    - apiVersion: node.k8s.io/v1
      kind: RuntimeClass
  sink:
    ref:
      apiVersion: eventing.knative.dev/v1
      kind: Broker
      name: usher
