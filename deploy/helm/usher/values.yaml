image:
  # Build the image with `make image`, and push it to where your nodes can pull it.
  repository: dev.local/kueue-usher
  # The default is the chart's version. A digest may follow a tag, as in 1.2.3@sha256:...
  tag: ""

# The Spark operators whose applications Usher queues. Their CRDs must be installed.
operators:
  apache: false
  kubeflow: true
# Queue Spark's own pods, with or without an operator. It needs mutating policies.
sparkSubmit: false
# Manage Kueue's admission fair sharing.
fairSharing: false
# Manage jobs in these namespaces only. An empty list means all.
namespaces: []
# Let an upgrade drop a kind or a namespace that has unfinished jobs. Nothing will start them or free their quota.
abandonJobs: false
# The version in which the cluster serves MutatingAdmissionPolicies: v1, v1beta1 or none. With `auto`, Helm
# asks the cluster, and takes none if it has no cluster to ask.
mutatingPolicies: auto
# The user under which Kueue runs. The admission policies exempt it.
kueueUser: system:serviceaccount:kueue-system:kueue-controller-manager

knative:
  # Without Knative, Usher runs as one Deployment that feeds itself events.
  enabled: true
  # Turn this on if, and only if, Knative Eventing has authentication-oidc enabled.
  oidc: false
  # At 0, a cluster that is full has no room to start the functions in, unless they have a priorityClassName.
  minScale: 1
  maxScale: 2
  resources:
    requests: {cpu: 500m, memory: 160Mi}
    limits: {memory: 512Mi}

# This applies only without Knative.
deployment:
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 768Mi}

# The functions' variables, such as USHER_EVICTION_SECONDS or OTEL_EXPORTER_OTLP_ENDPOINT.
settings: {}
# Further variables, as in a container's spec, except for Usher's own. Take a credential from a Secret here.
env: []

imagePullSecrets: []
# Knative Serving refuses each of these unless its feature flag kubernetes.podspec-... is enabled.
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
