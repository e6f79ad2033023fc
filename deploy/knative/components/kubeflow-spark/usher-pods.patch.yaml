# Do not edit. `python deploy/generate.py` writes this from policy/ and cli/usher_cli/commands/kind.
- op: add
  path: /spec/validations/-
  value:
    expression: '!variables.changed.exists(key, key in [''spark-role'', ''sparkoperator.k8s.io/app-name''])'
    reason: Forbidden
    message: Usher finds a job's pods by the labels spark-role, sparkoperator.k8s.io/app-name,
      so these cannot change. Leave them as they are, or delete the pod.
