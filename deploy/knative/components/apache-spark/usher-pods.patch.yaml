# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
- op: add
  path: /spec/validations/-
  value:
    expression: '!variables.changed.exists(key, key in [''spark-role'', ''spark.operator/spark-app-name'',
      ''spark.operator/spark-cluster-name''])'
    reason: Forbidden
    message: Usher finds a job's pods by the labels spark-role, spark.operator/spark-app-name,
      spark.operator/spark-cluster-name, so these cannot change. Leave them as they
      are, or delete the pod.
