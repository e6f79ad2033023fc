# Only v1 has spec.suspend. Any write through another version, even to the status, stores the object
# without it, which starts a waiting job.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-version-apache-spark
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Fail
  matchConstraints:
    # The default, stated so that a second apply changes nothing. The binding narrows it.
    namespaceSelector: {}
    matchPolicy: Exact
    resourceRules:
      - apiGroups: [spark.apache.org]
        apiVersions: ["*"]
        resources: [sparkapplications, sparkapplications/status, sparkclusters, sparkclusters/status]
        operations: [CREATE, UPDATE]
        scope: Namespaced
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
  validations:
    # The field is pruned from a request in another version. If a new job has it, a mutating policy put it there.
    - expression: >-
        request.resource.version == 'v1'
        || (request.operation == 'CREATE' && dyn(object).?spec.?suspend.orValue(false) == true)
        || [object, oldObject].all(job,
        job == null || job.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == '')
      reason: Forbidden
      messageExpression: >-
        'spark.apache.org/' + request.resource.version + ' has no spec.suspend, so this write would start'
        + ' the job outside its queue. Use apiVersion spark.apache.org/v1.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-version-apache-spark
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-version-apache-spark
  validationActions: [Deny]
