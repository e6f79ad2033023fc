# A namespace whose jobs are queued although they name no queue. Apply ../queues.yaml first.
apiVersion: v1
kind: Namespace
metadata:
  name: pipelines
---
# The name is what makes it the default. It applies to jobs that are created after it.
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: default
  namespace: pipelines
spec:
  clusterQueue: spark
