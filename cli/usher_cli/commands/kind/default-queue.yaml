# Gives a job that names no queue the LocalQueue `default`. A kind adds its resourceRules, the mutations, and
# the variables held, wasHeld, cancelled, holdable, isApplication and driverNamesQueue.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: usher-default-queue
  labels:
    app.kubernetes.io/part-of: usher
spec:
  # It sees jobs in every namespace. Where queueing is required, a validating policy refuses what this missed.
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  paramKind: {apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue}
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
    # An update matters only if it applies a manifest again. A patch or an edit means what it says.
    - name: created-or-applied
      expression: >-
        request.operation == 'CREATE'
        || (oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == 'default'
        && request.userInfo.username != 'system:serviceaccount:usher-system:usher'
        && [dyn(request).?options.?fieldManager.orValue('')].exists(manager,
        manager == 'kubectl-client-side-apply' || dyn(object.metadata).?managedFields.orValue([]).exists(entry,
        entry.?operation.orValue('') == 'Apply' && entry.?manager.orValue('') == manager)))
  variables:
    - name: creating
      expression: request.operation == 'CREATE'
    - name: unlabelled
      expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == ''
    - name: leftToItsDriver
      expression: >-
        variables.isApplication
        && (namespaceObject.metadata.?labels[?'kueue-usher.dev/hold'].orValue('') == 'pods'
        || (variables.driverNamesQueue
        && namespaceObject.metadata.?labels[?'kueue-usher.dev/queueing'].orValue('') != 'required'))
    # A finished job from a backup has no status, so in a queue it would run again.
    - name: restored
      expression: variables.held && object.metadata.?labels[?'kueue-usher.dev/state'].orValue('') == 'Finished'
    - name: labels
      expression: >-
        variables.unlabelled && (!variables.creating
        || (variables.holdable && !variables.cancelled && !variables.restored && !variables.leftToItsDriver))
    # A manifest that spells out the released value would otherwise be refused for starting a waiting job.
    - name: holds
      expression: >-
        variables.creating ? variables.labels : variables.wasHeld && variables.holdable && !variables.cancelled
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-default-queue
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-default-queue
  # With no namespace, this is looked up in the job's.
  paramRef: {name: default, parameterNotFoundAction: Allow}
