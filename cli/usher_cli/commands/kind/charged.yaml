# Keeps the pods of a job charged, by Usher or else by Kueue. A kind adds its resourceRules, and the variables
# held, wasHeld, finished, cancelled, wasCancelled, holdable and runsAgain.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-charged
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Fail
  matchConstraints:
    # The defaults, stated so that a second apply changes nothing. The binding narrows them.
    namespaceSelector: {}
    objectSelector: {}
    matchPolicy: Equivalent
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
  variables:
    - name: deleting
      expression: request.operation == 'DELETE'
    - name: labels
      expression: "(variables.deleting ? oldObject : object).metadata.?labels.orValue({})"
    - name: queued
      expression: variables.labels[?'kueue.x-k8s.io/queue-name'].orValue('') != ''
    # A deletion that names no policy follows the finalizer.
    - name: orphans
      expression: >-
        request.operation == 'DELETE'
        ? dyn(request).?options.?orphanDependents.orValue(dyn(request).?options.?propagationPolicy.orValue(
        'orphan' in oldObject.metadata.?finalizers.orValue([]) ? 'Orphan' : '') == 'Orphan')
        : 'orphan' in object.metadata.?finalizers.orValue([])
        && (oldObject == null || !('orphan' in oldObject.metadata.?finalizers.orValue([])))
    # A job that has been stopped keeps its quota until its pods are gone, even if it loses its queue label.
    - name: runs
      expression: >-
        variables.labels[?'kueue-usher.dev/state'].orValue('') == 'Stopping'
        || (variables.queued && !variables.wasHeld && !variables.finished)
    # Each operator has several fields from which it copies to pods, so these search the job as text.
    - name: text
      expression: >-
        '%s'.format([[dyn(object).?spec.orValue({}), dyn(variables.labels),
        dyn(object.metadata.?annotations.orValue({}).map(key, key))]])
    - name: podMarks
      expression: "['kueue-usher.dev/managed', 'kueue.x-k8s.io/workload'].filter(key, variables.text.contains(key))"
    - name: oldText
      expression: >-
        '%s'.format([[dyn(oldObject).?spec.orValue({}), dyn(oldObject.metadata.?labels.orValue({})),
        dyn(oldObject.metadata.?annotations.orValue({}).map(key, key))]])
  validations:
    # Kueue finishes a Workload that loses its owner, so an orphaned job cannot stay charged.
    - expression: "!variables.deleting || !variables.orphans || !variables.runs"
      reason: Forbidden
      message: >-
        Orphaning would leave this job's pods running with no quota. Delete it with --cascade=background,
        which stops them, or wait until it has ended.
    - expression: variables.deleting || !variables.orphans || !variables.queued
      reason: Forbidden
      message: >-
        With the finalizer orphan, deleting this job would leave its pods running with no quota.
        Leave that finalizer out.
    # Kueue's claim comes off a pod that an operator creates with these marks.
    - expression: >-
        variables.deleting || variables.queued || variables.held || variables.cancelled
        || size(variables.podMarks) == 0
        || (oldObject != null && !variables.wasHeld && !variables.wasCancelled && !variables.runsAgain
        && variables.podMarks.all(key, variables.oldText.contains(key)))
      reason: Forbidden
      messageExpression: >-
        'This job names no queue, and yet has ' + variables.podMarks[0] + ', which marks the pods of a job that'
        + ' has quota. Remove that, or set the label kueue.x-k8s.io/queue-name.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-charged
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-charged
  validationActions: [Deny]
