# A small setup for Kueue: one flavor, one pool of quota, a queue into it, and two priorities.
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata:
  name: any-node
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata:
  name: spark
spec:
  namespaceSelector: {}
  # An elastic job's extra executors rank just below it, and the lower the more it holds. So this takes
  # them back for any job of the same priority or higher, and shares the queue evenly among equal jobs.
  # It also lets an urgent job stop a routine one. Kueue's default is Never.
  preemption:
    withinClusterQueue: LowerPriority
  resourceGroups:
    - coveredResources: [cpu, memory]
      flavors:
        - name: any-node
          resources:
            - name: cpu
              nominalQuota: 4
            - name: memory
              nominalQuota: 8Gi
---
# Applications name this queue, from the same namespace.
apiVersion: kueue.x-k8s.io/v1beta2
kind: LocalQueue
metadata:
  name: analytics
  namespace: default
spec:
  clusterQueue: spark
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: routine
value: 100
description: Work that can wait.
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: WorkloadPriorityClass
metadata:
  name: urgent
value: 1000
description: Work that goes to the front of the queue.
