# Keeps a job with a queue label suspended until Usher starts it. The API server has to enforce this, because
# an event reaches Usher too late to keep an operator from starting the job.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-hold
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Fail
  matchConstraints:
    # The default, stated so that a second apply changes nothing. The binding narrows it.
    namespaceSelector: {}
    # Matches if the object has the label before the request or after it.
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
  matchConditions:
    # Kueue and the break-glass group are exempt, and cluster administrators are not. The group is for when
    # Usher is down, since a working Usher suspends a job that has no admission.
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
  # A kind adds holdField, held, wasHeld and finished.
  variables:
    - name: creating
      expression: request.operation == 'CREATE'
    # To Usher and to Kueue, an empty label is no label.
    - name: queue
      expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')
    - name: oldQueue
      expression: oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')
  validations:
    - expression: "!variables.creating || variables.queue == '' || variables.held"
      reason: Forbidden
      messageExpression: >-
        'A job with a queue label must be created suspended. Set ' + variables.holdField
        + ', and Usher will start it once Kueue admits it. '
        + (object.metadata.?labels[?'kueue-usher.dev/state'].hasValue()
        ? 'This one is a copy of a job that Usher had started, as from a backup, and its admission is not'
        + ' restored with it. If it had finished, also remove its queue label, or it will run again.'
        : 'If that is set already, the CRD is too old to store it: upgrade the operator and its CRD.')
    # Judged on the stored object, so that suspending in the same request does not get around it.
    - expression: >-
        variables.creating || variables.queue == variables.oldQueue || variables.wasHeld || variables.finished
      reason: Forbidden
      message: >-
        The label kueue.x-k8s.io/queue-name cannot be added, changed or removed while the job runs.
        Wait until it ends, or delete it and create it again with the label that you want.
    # Anyone may suspend a finished job: that stops nothing, and re-applying a manifest does it.
    - expression: >-
        variables.creating || variables.held == variables.wasHeld || (variables.held && variables.finished)
        || (variables.queue == '' && variables.oldQueue == '')
        || request.userInfo.username == 'system:serviceaccount:usher-system:usher'
      reason: Forbidden
      messageExpression: >-
        variables.held
        ? 'Only Usher suspends a job with a queue label, and this request sets ' + variables.holdField
        + '. To edit the job, use kubectl patch or kubectl edit and leave that field as it is. To stop it,'
        + ' set spec.active to false on its Workload, or delete the job.'
        : 'Only Usher starts a job with a queue label, once Kueue admits it. Keep ' + variables.holdField
        + '. To see what it waits for, run usher explain.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-hold
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-hold
  validationActions: [Deny]
