# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
- op: add
  path: /spec/matchConditions/-
  value:
    name: spark.apache.org/sparkapplications
    expression: '!(oldObject.metadata.?labels[?''spark.operator/spark-app-name''].hasValue()
      && !oldObject.metadata.?labels[?''kueue.x-k8s.io/managed''].hasValue() && oldObject.metadata.?annotations[?''kueue.x-k8s.io/workload''].orValue('''').startsWith(''sparkapplication-''))'
- op: add
  path: /spec/matchConditions/-
  value:
    name: spark.apache.org/sparkclusters
    expression: '!(oldObject.metadata.?labels[?''spark.operator/spark-cluster-name''].hasValue()
      && !oldObject.metadata.?labels[?''kueue.x-k8s.io/managed''].hasValue() && oldObject.metadata.?annotations[?''kueue.x-k8s.io/workload''].orValue('''').startsWith(''sparkcluster-''))'
