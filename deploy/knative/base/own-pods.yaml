# RBAC can limit neither the pods that Usher writes nor their fields, so these do. They have no part-of label:
# like RBAC, they cover every namespace. `not-exempt` is here only because overlays replace the first condition.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-pod-updates
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [UPDATE]
        scope: Namespaced
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
    - name: usher
      expression: request.userInfo.username == 'system:serviceaccount:usher-system:usher'
    # A deadline that has passed is how Usher fails a driver whose executors keep crashing.
    - name: more-than-a-drivers-deadline
      expression: >-
        !(oldObject.metadata.?labels[?'kueue-usher.dev/managed'].orValue('') == 'true'
        && oldObject.metadata.labels[?'spark-role'].orValue('') == 'driver'
        && object.spec.?activeDeadlineSeconds.orValue(0) == 1
        && [dyn(object.spec), dyn(oldObject.spec)].all(spec, spec.all(field,
        field == 'activeDeadlineSeconds' || dyn(object.spec)[?field] == dyn(oldObject.spec)[?field]))
        && ['labels', 'annotations', 'finalizers', 'ownerReferences', 'generateName'].all(field,
        dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field]))
  variables:
    - name: oldGates
      expression: oldObject.spec.?schedulingGates.orValue([]).map(gate, gate.name)
    - name: gates
      expression: object.spec.?schedulingGates.orValue([]).map(gate, gate.name)
    - name: gated
      expression: "'kueue-usher.dev/quota' in variables.oldGates"
    - name: changedKeys
      expression: >-
        ['labels', 'annotations'].map(field,
        [dyn(oldObject.metadata)[?field].orValue({}), dyn(object.metadata)[?field].orValue({})])
        .map(pair, pair[0].filter(key, !(key in pair[1])) + pair[1].filter(key, pair[0][?key] != pair[1][?key]))
  validations:
    - expression: >-
        oldObject.metadata.?labels[?'kueue-usher.dev/managed'].orValue('') == 'true'
        && (variables.gated || oldObject.metadata.labels[?'kueue-usher.dev/queued-as'].orValue('') == 'driver')
      reason: Forbidden
      message: >-
        Usher may update only its own pods, while they have the scheduling gate kueue-usher.dev/quota
        or are queued as jobs.
    - expression: "!('kueue-usher.dev/queued-as' in variables.changedKeys[0])"
      reason: Forbidden
      message: Usher may not change the label kueue-usher.dev/queued-as, which its rights depend on.
    - expression: >-
        variables.gated || (object.spec == oldObject.spec && variables.changedKeys.all(keys, keys.all(key,
        key.matches('^kueue-usher[.]dev/(state|awaits|fence|message|reasons|requests|requests-basis|placement|lost-placements|measured-size|format|failed-start|usage)$'))))
      reason: Forbidden
      message: Once a driver is ungated, Usher may change only its marks.
    - expression: >-
        [dyn(object.spec), dyn(oldObject.spec)].all(spec, spec.all(field,
        field in ['nodeSelector', 'tolerations', 'schedulingGates']
        || dyn(object.spec)[?field] == dyn(oldObject.spec)[?field]))
        && ['finalizers', 'ownerReferences', 'generateName'].all(field,
        dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
      reason: Forbidden
      message: Usher may change only a pod's labels, annotations, nodeSelector, tolerations and schedulingGates.
    - expression: >-
        variables.oldGates.all(name,
        name in variables.gates || name in ['kueue-usher.dev/quota', 'kueue.x-k8s.io/topology'])
      reason: Forbidden
      message: Usher may remove only its own scheduling gate and Kueue's topology gate.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-pod-updates
spec:
  policyName: usher-pod-updates
  validationActions: [Deny]
---
# It refuses whatever it matches, and each kind of job adds a condition that leaves out its own pods.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-pod-deletions
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
        - key: kueue-usher.dev/managed
          operator: NotIn
          values: ["true"]
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [DELETE]
        scope: Namespaced
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
    - name: usher
      expression: request.userInfo.username == 'system:serviceaccount:usher-system:usher'
    # Runs from before the label have only this. The names of Kueue's own Workloads end in five digits.
    # A pod that names a block may have a slot in it, so an eviction must be able to delete that pod too.
    - name: names-no-workload-of-ushers
      expression: >-
        oldObject.metadata.?labels[?'kueue.x-k8s.io/managed'].hasValue()
        || !oldObject.metadata.?annotations[?'kueue.x-k8s.io/workload'].orValue('')
        .matches('-[0-9a-f]{16}$|^extras-(.+-)?[0-9a-f]{12}-[0-9]+$')
  validations:
    - expression: "false"
      reason: Forbidden
      message: Usher may delete only the pods of its own jobs. If this is one, run usher doctor.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-pod-deletions
spec:
  policyName: usher-pod-deletions
  validationActions: [Deny]
