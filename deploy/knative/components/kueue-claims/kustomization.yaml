# Keeps Kueue's integrations for pods, Deployments and StatefulSets from charging Usher's pods a second time.
# It needs mutating policies. From Kubernetes 1.36, list ../suspend-on-create/v1 after it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - policy.yaml
