# Queues a job that names no queue, where its namespace has a LocalQueue `default`. From Kubernetes 1.36, list
# suspend-on-create/v1 after this.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - policy.yaml
