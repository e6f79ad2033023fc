# The SparkApplication of Kubeflow's Spark operator (sparkoperator.k8s.io). It covers the runs of a
# ScheduledSparkApplication too, since each is a SparkApplication.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - rbac.yaml
  - events.yaml
  - policy.yaml
patches:
  - target: {kind: ValidatingAdmissionPolicy, name: usher-pods}
    path: usher-pods.patch.yaml
  - target: {kind: ValidatingAdmissionPolicy, name: usher-pod-deletions}
    path: usher-pod-deletions.patch.yaml
