# Queues Spark's own pods: a driver as a job, and an executor with no queued driver by itself.
# It needs mutating policies. From Kubernetes 1.36, list ../suspend-on-create/v1 after it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - policy.yaml
