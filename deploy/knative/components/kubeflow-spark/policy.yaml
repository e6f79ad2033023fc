# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-hold-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
    resourceRules:
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      resources:
      - sparkapplications
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  variables:
  - name: holdField
    expression: '''spec.suspend: true'''
  - name: held
    expression: object.?spec.?suspend.orValue(false)
  - name: wasHeld
    expression: oldObject.?spec.?suspend.orValue(false)
  - name: finished
    expression: oldObject.?status.?applicationState.?state.orValue('') in ['COMPLETED', 'FAILED']
  - name: runsAgain
    expression: '[dyn(object.spec), dyn(oldObject.spec)].exists(spec, spec.exists(field, !(field in [''suspend'',
      ''timeToLiveSeconds'']) && dyn(object.spec)[?field] != dyn(oldObject.spec)[?field]))'
  - name: creating
    expression: request.operation == 'CREATE'
  - name: queue
    expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')
  - name: oldQueue
    expression: oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')
  validations:
  - expression: '!variables.creating || variables.queue == '''' || variables.held'
    reason: Forbidden
    messageExpression: '''A job with a queue label must be created suspended. Set '' + variables.holdField + '',
      and Usher will start it once Kueue admits it. '' + (object.metadata.?labels[?''kueue-usher.dev/state''].hasValue()
      ? ''This one is a copy of a job that Usher had started, as from a backup, and its admission is not'' + ''
      restored with it. If it had finished, also remove its queue label, or it will run again.'' : ''If that is
      set already, the CRD is too old to store it: upgrade the operator and its CRD.'')'
  - expression: variables.creating || variables.queue == variables.oldQueue || variables.wasHeld || variables.finished
    reason: Forbidden
    message: The label kueue.x-k8s.io/queue-name cannot be added, changed or removed while the job runs. Wait until
      it ends, or delete it and create it again with the label that you want.
  - expression: variables.creating || variables.held == variables.wasHeld || (variables.held && variables.finished)
      || (variables.queue == '' && variables.oldQueue == '') || request.userInfo.username == 'system:serviceaccount:usher-system:usher'
    reason: Forbidden
    messageExpression: 'variables.held ? ''Only Usher suspends a job with a queue label, and this request sets ''
      + variables.holdField + ''. To edit the job, use kubectl patch or kubectl edit and leave that field as it
      is. To stop it,'' + '' set spec.active to false on its Workload, or delete the job.'' : ''Only Usher starts
      a job with a queue label, once Kueue admits it. Keep '' + variables.holdField + ''. To see what it waits for,
      run usher explain.'''
  - expression: variables.creating || !variables.finished || variables.held || (variables.queue == '' && variables.oldQueue
      == '') || !variables.runsAgain
    reason: Forbidden
    message: 'This edit would run the finished application again, outside its queue. Set spec.suspend: true in the
      same request, and Usher will queue the new run.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-hold-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-hold-kubeflow-application
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-required-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kueue-usher.dev/queueing: required
    objectSelector: {}
    matchPolicy: Equivalent
    resourceRules:
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      resources:
      - sparkapplications
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  variables:
  - name: holdField
    expression: '''spec.suspend: true'''
  - name: held
    expression: object.?spec.?suspend.orValue(false)
  - name: wasHeld
    expression: oldObject.?spec.?suspend.orValue(false)
  - name: finished
    expression: oldObject.?status.?applicationState.?state.orValue('') in ['COMPLETED', 'FAILED']
  - name: cancelled
    expression: 'false'
  - name: wasCancelled
    expression: 'false'
  - name: holdable
    expression: 'true'
  - name: isApplication
    expression: 'true'
  - name: runsAgain
    expression: '[dyn(object.spec), dyn(oldObject.spec)].exists(spec, spec.exists(field, !(field in [''suspend'',
      ''timeToLiveSeconds'']) && dyn(object.spec)[?field] != dyn(oldObject.spec)[?field]))'
  - name: creating
    expression: request.operation == 'CREATE'
  - name: queue
    expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')
  - name: oldQueue
    expression: 'variables.creating ? '''' : oldObject.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''')'
  - name: leftToItsDriver
    expression: variables.isApplication && namespaceObject.metadata.?labels[?'kueue-usher.dev/hold'].orValue('')
      == 'pods'
  - name: unqueued
    expression: variables.queue == '' && !variables.leftToItsDriver
  - name: restored
    expression: variables.held && object.metadata.?labels[?'kueue-usher.dev/state'].orValue('') == 'Finished'
  - name: cause
    expression: '''Namespace '' + request.namespace + '' requires queueing'''
  validations:
  - expression: '!variables.creating || !variables.unqueued || variables.restored'
    reason: Forbidden
    messageExpression: 'variables.cause + (variables.holdable ? '', and this job names no queue. Set the label kueue.x-k8s.io/queue-name
      to one of its LocalQueues,'' + '' and set '' + variables.holdField + ''.'' : '', and this job cannot wait
      in a queue, since '' + variables.holdField + '' does not apply to it.'' + '' Submit it in a form that has
      that field, with the label kueue.x-k8s.io/queue-name.'')'
  - expression: variables.oldQueue == '' || !variables.unqueued
    reason: Forbidden
    messageExpression: variables.cause + ', so the label kueue.x-k8s.io/queue-name cannot be removed or emptied.
      Keep it as ' + variables.oldQueue + ', name another LocalQueue, or delete the job.'
  - expression: variables.creating || !variables.unqueued || variables.held || variables.cancelled || !(variables.wasHeld
      || variables.wasCancelled || variables.runsAgain)
    reason: Forbidden
    messageExpression: variables.cause + ', and this would start the job, or run it again, with no queue. Set '
      + variables.holdField + ', then set the label kueue.x-k8s.io/queue-name to one of its LocalQueues.' + ' Usher
      starts it once Kueue admits it.'
  - expression: '!variables.leftToItsDriver || variables.queue == '''' || variables.oldQueue != '''''
    reason: Forbidden
    messageExpression: variables.cause + ' of driver pods, so this application would be charged twice. Move the
      label' + ' kueue.x-k8s.io/queue-name to its driver pod, and leave ' + variables.holdField + ' out.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-required-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-required-kubeflow-application
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-charged-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    objectSelector: {}
    matchPolicy: Equivalent
    resourceRules:
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      resources:
      - sparkapplications
      operations:
      - CREATE
      - UPDATE
      - DELETE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  variables:
  - name: held
    expression: object.?spec.?suspend.orValue(false)
  - name: wasHeld
    expression: oldObject.?spec.?suspend.orValue(false)
  - name: finished
    expression: oldObject.?status.?applicationState.?state.orValue('') in ['COMPLETED', 'FAILED']
  - name: cancelled
    expression: 'false'
  - name: wasCancelled
    expression: 'false'
  - name: holdable
    expression: 'true'
  - name: runsAgain
    expression: '[dyn(object.spec), dyn(oldObject.spec)].exists(spec, spec.exists(field, !(field in [''suspend'',
      ''timeToLiveSeconds'']) && dyn(object.spec)[?field] != dyn(oldObject.spec)[?field]))'
  - name: deleting
    expression: request.operation == 'DELETE'
  - name: labels
    expression: '(variables.deleting ? oldObject : object).metadata.?labels.orValue({})'
  - name: queued
    expression: variables.labels[?'kueue.x-k8s.io/queue-name'].orValue('') != ''
  - name: orphans
    expression: 'request.operation == ''DELETE'' ? dyn(request).?options.?orphanDependents.orValue(dyn(request).?options.?propagationPolicy.orValue(
      ''orphan'' in oldObject.metadata.?finalizers.orValue([]) ? ''Orphan'' : '''') == ''Orphan'') : ''orphan''
      in object.metadata.?finalizers.orValue([]) && (oldObject == null || !(''orphan'' in oldObject.metadata.?finalizers.orValue([])))'
  - name: runs
    expression: variables.labels[?'kueue-usher.dev/state'].orValue('') == 'Stopping' || (variables.queued && !variables.wasHeld
      && !variables.finished)
  - name: text
    expression: '''%s''.format([[dyn(object).?spec.orValue({}), dyn(variables.labels), dyn(object.metadata.?annotations.orValue({}).map(key,
      key))]])'
  - name: podMarks
    expression: '[''kueue-usher.dev/managed'', ''kueue.x-k8s.io/workload''].filter(key, variables.text.contains(key))'
  - name: oldText
    expression: '''%s''.format([[dyn(oldObject).?spec.orValue({}), dyn(oldObject.metadata.?labels.orValue({})),
      dyn(oldObject.metadata.?annotations.orValue({}).map(key, key))]])'
  validations:
  - expression: '!variables.deleting || !variables.orphans || !variables.runs'
    reason: Forbidden
    message: Orphaning would leave this job's pods running with no quota. Delete it with --cascade=background, which
      stops them, or wait until it has ended.
  - expression: variables.deleting || !variables.orphans || !variables.queued
    reason: Forbidden
    message: With the finalizer orphan, deleting this job would leave its pods running with no quota. Leave that
      finalizer out.
  - expression: variables.deleting || variables.queued || variables.held || variables.cancelled || size(variables.podMarks)
      == 0 || (oldObject != null && !variables.wasHeld && !variables.wasCancelled && !variables.runsAgain && variables.podMarks.all(key,
      variables.oldText.contains(key)))
    reason: Forbidden
    messageExpression: '''This job names no queue, and yet has '' + variables.podMarks[0] + '', which marks the
      pods of a job that'' + '' has quota. Remove that, or set the label kueue.x-k8s.io/queue-name.'''
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-charged-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-charged-kubeflow-application
  validationActions:
  - Deny
