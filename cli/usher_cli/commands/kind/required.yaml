# Where a namespace requires queueing, no job runs without a queue label. hold.yaml guards those that have one.
# A kind adds its resourceRules, and the variables of hold.yaml, cancelled, wasCancelled, holdable, isApplication
# and runsAgain.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-required
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kueue-usher.dev/queueing: required
    # The defaults, stated so that a second apply changes nothing.
    objectSelector: {}
    matchPolicy: Equivalent
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
  variables:
    - name: creating
      expression: request.operation == 'CREATE'
    - name: queue
      expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')
    - name: oldQueue
      expression: "variables.creating ? '' : oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')"
    # The policies on pods then gate every driver, or refuse it.
    - name: leftToItsDriver
      expression: >-
        variables.isApplication && namespaceObject.metadata.?labels[?'kueue-usher.dev/hold'].orValue('') == 'pods'
    - name: unqueued
      expression: variables.queue == '' && !variables.leftToItsDriver
    # A finished job from a backup. Forging this gains nothing, since it cannot be started without a queue.
    - name: restored
      expression: variables.held && object.metadata.?labels[?'kueue-usher.dev/state'].orValue('') == 'Finished'
    - name: cause
      expression: "'Namespace ' + request.namespace + ' requires queueing'"
  validations:
    - expression: "!variables.creating || !variables.unqueued || variables.restored"
      reason: Forbidden
      messageExpression: >-
        variables.cause + (variables.holdable
        ? ', and this job names no queue. Set the label kueue.x-k8s.io/queue-name to one of its LocalQueues,'
        + ' and set ' + variables.holdField + '.'
        : ', and this job cannot wait in a queue, since ' + variables.holdField + ' does not apply to it.'
        + ' Submit it in a form that has that field, with the label kueue.x-k8s.io/queue-name.')
    - expression: variables.oldQueue == '' || !variables.unqueued
      reason: Forbidden
      messageExpression: >-
        variables.cause + ', so the label kueue.x-k8s.io/queue-name cannot be removed or emptied. Keep it as '
        + variables.oldQueue + ', name another LocalQueue, or delete the job.'
    # What is left is older than the namespace's label. It may go on, stop and end, but not begin again.
    - expression: >-
        variables.creating || !variables.unqueued || variables.held || variables.cancelled
        || !(variables.wasHeld || variables.wasCancelled || variables.runsAgain)
      reason: Forbidden
      messageExpression: >-
        variables.cause + ', and this would start the job, or run it again, with no queue. Set '
        + variables.holdField + ', then set the label kueue.x-k8s.io/queue-name to one of its LocalQueues.'
        + ' Usher starts it once Kueue admits it.'
    - expression: "!variables.leftToItsDriver || variables.queue == '' || variables.oldQueue != ''"
      reason: Forbidden
      messageExpression: >-
        variables.cause + ' of driver pods, so this application would be charged twice. Move the label'
        + ' kueue.x-k8s.io/queue-name to its driver pod, and leave ' + variables.holdField + ' out.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-required
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-required
  validationActions: [Deny]
