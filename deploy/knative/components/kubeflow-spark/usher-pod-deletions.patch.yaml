# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
- op: add
  path: /spec/matchConditions/-
  value:
    name: sparkoperator.k8s.io/sparkapplications
    expression: '!(oldObject.metadata.?labels[?''sparkoperator.k8s.io/app-name''].hasValue()
      && !oldObject.metadata.?labels[?''kueue.x-k8s.io/managed''].hasValue() && oldObject.metadata.?annotations[?''kueue.x-k8s.io/workload''].orValue('''').startsWith(''sparkapplication-''))'
