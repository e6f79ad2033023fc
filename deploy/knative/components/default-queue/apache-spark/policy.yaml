# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: usher-default-queue-apache-application
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  paramKind:
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
  matchConstraints:
    namespaceSelector: {}
    objectSelector: {}
    matchPolicy: Equivalent
    resourceRules:
    - apiGroups:
      - spark.apache.org
      apiVersions:
      - v1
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
  - name: created-or-applied
    expression: request.operation == 'CREATE' || (oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')
      == 'default' && request.userInfo.username != 'system:serviceaccount:usher-system:usher' && [dyn(request).?options.?fieldManager.orValue('')].exists(manager,
      manager == 'kubectl-client-side-apply' || dyn(object.metadata).?managedFields.orValue([]).exists(entry, entry.?operation.orValue('')
      == 'Apply' && entry.?manager.orValue('') == manager)))
  variables:
  - name: held
    expression: object.?spec.?suspend.orValue(false)
  - name: wasHeld
    expression: oldObject.?spec.?suspend.orValue(false)
  - name: cancelled
    expression: 'false'
  - name: holdable
    expression: 'true'
  - name: isApplication
    expression: 'true'
  - name: driverNamesQueue
    expression: '!(dyn(object)[?''spec''][?''sparkConf''][?''spark.kubernetes.driver.label.kueue.x-k8s.io/queue-name''].orValue(dyn(null))
      in [dyn(null), dyn('''')]) || !(dyn(object)[?''spec''][?''driverSpec''][?''podTemplateSpec''][?''metadata''][?''labels''][?''kueue.x-k8s.io/queue-name''].orValue(dyn(null))
      in [dyn(null), dyn('''')])'
  - name: creating
    expression: request.operation == 'CREATE'
  - name: unlabelled
    expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == ''
  - name: leftToItsDriver
    expression: variables.isApplication && (namespaceObject.metadata.?labels[?'kueue-usher.dev/hold'].orValue('')
      == 'pods' || (variables.driverNamesQueue && namespaceObject.metadata.?labels[?'kueue-usher.dev/queueing'].orValue('')
      != 'required'))
  - name: restored
    expression: variables.held && object.metadata.?labels[?'kueue-usher.dev/state'].orValue('') == 'Finished'
  - name: labels
    expression: variables.unlabelled && (!variables.creating || (variables.holdable && !variables.cancelled && !variables.restored
      && !variables.leftToItsDriver))
  - name: holds
    expression: 'variables.creating ? variables.labels : variables.wasHeld && variables.holdable && !variables.cancelled'
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: 'variables.labels ? (variables.holds ? Object{metadata: Object.metadata{labels: {''kueue.x-k8s.io/queue-name'':
        ''default''}}, spec: {"suspend": true}} : Object{metadata: Object.metadata{labels: {''kueue.x-k8s.io/queue-name'':
        ''default''}}}) : variables.holds ? Object{spec: {"suspend": true}} : Object{}'
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-default-queue-apache-application
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-default-queue-apache-application
  paramRef:
    name: default
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: usher-default-queue-apache-cluster
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  paramKind:
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
  matchConstraints:
    namespaceSelector: {}
    objectSelector: {}
    matchPolicy: Equivalent
    resourceRules:
    - apiGroups:
      - spark.apache.org
      apiVersions:
      - v1
      resources:
      - sparkclusters
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  - name: created-or-applied
    expression: request.operation == 'CREATE' || (oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')
      == 'default' && request.userInfo.username != 'system:serviceaccount:usher-system:usher' && [dyn(request).?options.?fieldManager.orValue('')].exists(manager,
      manager == 'kubectl-client-side-apply' || dyn(object.metadata).?managedFields.orValue([]).exists(entry, entry.?operation.orValue('')
      == 'Apply' && entry.?manager.orValue('') == manager)))
  variables:
  - name: held
    expression: object.?spec.?suspend.orValue(false)
  - name: wasHeld
    expression: oldObject.?spec.?suspend.orValue(false)
  - name: cancelled
    expression: 'false'
  - name: holdable
    expression: 'true'
  - name: isApplication
    expression: 'false'
  - name: driverNamesQueue
    expression: 'false'
  - name: creating
    expression: request.operation == 'CREATE'
  - name: unlabelled
    expression: object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') == ''
  - name: leftToItsDriver
    expression: variables.isApplication && (namespaceObject.metadata.?labels[?'kueue-usher.dev/hold'].orValue('')
      == 'pods' || (variables.driverNamesQueue && namespaceObject.metadata.?labels[?'kueue-usher.dev/queueing'].orValue('')
      != 'required'))
  - name: restored
    expression: variables.held && object.metadata.?labels[?'kueue-usher.dev/state'].orValue('') == 'Finished'
  - name: labels
    expression: variables.unlabelled && (!variables.creating || (variables.holdable && !variables.cancelled && !variables.restored
      && !variables.leftToItsDriver))
  - name: holds
    expression: 'variables.creating ? variables.labels : variables.wasHeld && variables.holdable && !variables.cancelled'
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: 'variables.labels ? (variables.holds ? Object{metadata: Object.metadata{labels: {''kueue.x-k8s.io/queue-name'':
        ''default''}}, spec: {"suspend": true}} : Object{metadata: Object.metadata{labels: {''kueue.x-k8s.io/queue-name'':
        ''default''}}}) : variables.holds ? Object{spec: {"suspend": true}} : Object{}'
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-default-queue-apache-cluster
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-default-queue-apache-cluster
  paramRef:
    name: default
    parameterNotFoundAction: Allow
