# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: usher-suspend-apache-spark
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector: {}
    objectSelector: {}
    matchPolicy: Exact
    resourceRules:
    - apiGroups:
      - spark.apache.org
      apiVersions:
      - v1
      resources:
      - sparkapplications
      - sparkclusters
      operations:
      - CREATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: 'object.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' ? Object{spec:
        {"suspend": true}} : Object{}'
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-suspend-apache-spark
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-suspend-apache-spark
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: usher-reapply-apache-application
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
    matchPolicy: Exact
    resourceRules:
    - apiGroups:
      - spark.apache.org
      apiVersions:
      - v1
      resources:
      - sparkapplications
      operations:
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  - name: queued
    expression: oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != ''
  variables:
  - name: held
    expression: object.?spec.?suspend.orValue(false)
  - name: wasHeld
    expression: oldObject.?spec.?suspend.orValue(false)
  - name: finished
    expression: oldObject.?status.?currentState.?currentStateSummary.orValue('') in ['ResourceReleased', 'TerminatedWithoutReleaseResources']
  - name: byUsher
    expression: request.userInfo.username == 'system:serviceaccount:usher-system:usher'
  - name: manager
    expression: dyn(request).?options.?fieldManager.orValue('')
  - name: entries
    expression: dyn(object.metadata).?managedFields.orValue([])
  - name: reapplied
    expression: '!variables.byUsher && !variables.wasHeld && !variables.finished && (variables.manager == ''kubectl-client-side-apply''
      ? object.metadata.?annotations == oldObject.metadata.?annotations : variables.entries.exists(entry, entry.?operation.orValue('''')
      == ''Apply'' && entry.?manager.orValue('''') == variables.manager))'
  - name: starts
    expression: variables.byUsher && variables.wasHeld && !variables.held
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: 'variables.starts ? [variables.entries.map(entry, entry[?''fieldsV1''][?''f:spec''][?''f:suspend''].orValue(dyn(null))
        != null).indexOf(true)].map(index, index >= 0, JSONPatch{op: ''remove'', path: ''/metadata/managedFields/''
        + string(index) + "/fieldsV1/f:spec/f:suspend"}) : !(variables.held && variables.reapplied) ? [] : dyn(oldObject)[?''spec''][?''suspend''].orValue(dyn(null))
        == null ? [JSONPatch{op: ''remove'', path: "/spec/suspend"}] : [JSONPatch{op: ''add'', path: "/spec/suspend",
        value: dyn(oldObject)[?''spec''][?''suspend''].orValue(dyn(null))}]'
  - patchType: JSONPatch
    jsonPatch:
      expression: 'variables.reapplied && dyn(object).?spec == dyn(oldObject).?spec && [''labels'', ''annotations'',
        ''finalizers'', ''ownerReferences''].all(field, dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
        ? [JSONPatch{op: ''add'', path: ''/metadata/managedFields'', value: dyn(oldObject.metadata).managedFields}]
        : []'
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-reapply-apache-application
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-reapply-apache-application
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: usher-reapply-apache-cluster
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
    matchPolicy: Exact
    resourceRules:
    - apiGroups:
      - spark.apache.org
      apiVersions:
      - v1
      resources:
      - sparkclusters
      operations:
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  - name: queued
    expression: oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != ''
  variables:
  - name: held
    expression: object.?spec.?suspend.orValue(false)
  - name: wasHeld
    expression: oldObject.?spec.?suspend.orValue(false)
  - name: finished
    expression: oldObject.?status.?currentState.?currentStateSummary.orValue('') in ['SchedulingFailure', 'Failed',
      'ResourceReleased']
  - name: byUsher
    expression: request.userInfo.username == 'system:serviceaccount:usher-system:usher'
  - name: manager
    expression: dyn(request).?options.?fieldManager.orValue('')
  - name: entries
    expression: dyn(object.metadata).?managedFields.orValue([])
  - name: reapplied
    expression: '!variables.byUsher && !variables.wasHeld && !variables.finished && (variables.manager == ''kubectl-client-side-apply''
      ? object.metadata.?annotations == oldObject.metadata.?annotations : variables.entries.exists(entry, entry.?operation.orValue('''')
      == ''Apply'' && entry.?manager.orValue('''') == variables.manager))'
  - name: starts
    expression: variables.byUsher && variables.wasHeld && !variables.held
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: 'variables.starts ? [variables.entries.map(entry, entry[?''fieldsV1''][?''f:spec''][?''f:suspend''].orValue(dyn(null))
        != null).indexOf(true)].map(index, index >= 0, JSONPatch{op: ''remove'', path: ''/metadata/managedFields/''
        + string(index) + "/fieldsV1/f:spec/f:suspend"}) : !(variables.held && variables.reapplied) ? [] : dyn(oldObject)[?''spec''][?''suspend''].orValue(dyn(null))
        == null ? [JSONPatch{op: ''remove'', path: "/spec/suspend"}] : [JSONPatch{op: ''add'', path: "/spec/suspend",
        value: dyn(oldObject)[?''spec''][?''suspend''].orValue(dyn(null))}]'
  - patchType: JSONPatch
    jsonPatch:
      expression: 'variables.reapplied && dyn(object).?spec == dyn(oldObject).?spec && [''labels'', ''annotations'',
        ''finalizers'', ''ownerReferences''].all(field, dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
        ? [JSONPatch{op: ''add'', path: ''/metadata/managedFields'', value: dyn(oldObject.metadata).managedFields}]
        : []'
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-reapply-apache-cluster
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-reapply-apache-cluster
