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
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: kueue
  namespace: usher-system
spec:
  broker: usher
  filters:
    - prefix:
        type: dev.knative.apiserver.
    - exact:
        apiversion: kueue.x-k8s.io/v1beta2
  subscriber:
    ref:
      apiVersion: serving.knative.dev/v1
      kind: Service
      name: usher
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: priority-classes
  namespace: usher-system
spec:
  broker: usher
  filters:
    - prefix:
        type: dev.knative.apiserver.
    - exact:
        apiversion: scheduling.k8s.io/v1
  subscriber:
    ref:
      apiVersion: serving.knative.dev/v1
      kind: Service
      name: usher
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: limit-ranges
  namespace: usher-system
spec:
  broker: usher
  filters:
    - prefix:
        type: dev.knative.apiserver.
    - exact:
        apiversion: v1
    - exact:
        kind: LimitRange
  subscriber:
    ref:
      apiVersion: serving.knative.dev/v1
      kind: Service
      name: usher
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: pods
  namespace: usher-system
spec:
  broker: usher
  filters:
    - prefix:
        type: dev.knative.apiserver.
    - exact:
        apiversion: v1
    - exact:
        kind: Pod
  subscriber:
    ref:
      apiVersion: serving.knative.dev/v1
      kind: Service
      name: usher
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: runtime-classes
  namespace: usher-system
spec:
  broker: usher
  filters:
    - prefix:
        type: dev.knative.apiserver.
    - exact:
        apiversion: node.k8s.io/v1
  subscriber:
    ref:
      apiVersion: serving.knative.dev/v1
      kind: Service
      name: usher
