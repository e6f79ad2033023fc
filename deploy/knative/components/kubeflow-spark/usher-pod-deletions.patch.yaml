# Do not edit. `python deploy/generate.py` writes this from policy/ and cli/usher_cli/commands/kind.
- op: add
  path: /spec/matchConditions/-
  value:
    name: sparkoperator.k8s.io/sparkapplications
    expression: '!(oldObject.metadata.?labels[?''sparkoperator.k8s.io/app-name''].hasValue()
      && !oldObject.metadata.?labels[?''kueue.x-k8s.io/managed''].hasValue() && oldObject.metadata.?annotations[?''kueue.x-k8s.io/workload''].orValue('''').startsWith(''sparkapplication-''))'
