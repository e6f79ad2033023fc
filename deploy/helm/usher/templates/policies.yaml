# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-pods
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    objectSelector:
      matchLabels:
        kueue-usher.dev/managed: 'true'
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - pods
      - pods/status
      - pods/resize
      operations:
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  - name: not-usher
    expression: request.userInfo.username != 'system:serviceaccount:usher-system:usher'
  - name: was-managed
    expression: oldObject.metadata.?labels[?'kueue-usher.dev/managed'].orValue('') == 'true'
  variables:
  - name: labels
    expression: object.metadata.?labels.orValue({})
  - name: changed
    expression: 'variables.labels == oldObject.metadata.labels ? [] : (variables.labels.filter(key, variables.labels[?key]
      != oldObject.metadata.labels[?key]) + oldObject.metadata.labels.filter(key, !(key in variables.labels)))'
  - name: ushers
    expression: variables.changed.filter(key, key in ['kueue-usher.dev/managed', 'kueue-usher.dev/guarantee', 'kueue-usher.dev/fence',
      'kueue-usher.dev/format', 'kueue-usher.dev/queued-as', 'kueue-usher.dev/owner', 'kueue-usher.dev/ungated-for'])
  - name: ushersAnnotations
    expression: '[''kueue.x-k8s.io/workload'', ''kueue-usher.dev/workload-uid''].filter(key, object.metadata.?annotations[?key]
      != oldObject.metadata.?annotations[?key])'
  - name: wasGated
    expression: oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'kueue-usher.dev/quota')
  - name: chargedAsPod
    expression: '[''kueue-usher.dev/queued-as'', ''kueue-usher.dev/guarantee''].exists(key, key in oldObject.metadata.labels)'
  - name: inClientMode
    expression: oldObject.metadata.labels[?'kueue-usher.dev/guarantee'].orValue('') == 'none'
  - name: namesItsQueue
    expression: '''kueue-usher.dev/queued-as'' in oldObject.metadata.labels || variables.inClientMode'
  - name: requests
    expression: '[[dyn(oldObject.spec), dyn(object.spec)].map(spec, spec.?resources.?requests.orValue({}))] + (dyn(oldObject.spec.containers)
      + dyn(oldObject.spec).?initContainers.orValue([])).map(old, ([old] + (dyn(object.spec.containers) + dyn(object.spec).?initContainers.orValue([]))
      .filter(new, new.name == old.name)).map(each, each.?resources.?requests.orValue({})))'
  validations:
    - expression: '!variables.wasGated || object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == ''kueue-usher.dev/quota'')'
      reason: Forbidden
      message: Only Usher removes the scheduling gate kueue-usher.dev/quota, once the pod has quota. Run usher explain
        on its job to see what it waits for.
    - expression: size(variables.ushers) == 0
      reason: Forbidden
      messageExpression: '''Only Usher changes the label '' + variables.ushers[0] + '', which ties the pod to its quota.''
        + '' Leave it as it is, or delete the pod.'''
    - expression: size(variables.ushersAnnotations) == 0
      reason: Forbidden
      messageExpression: '''Only Usher changes the annotation '' + variables.ushersAnnotations[0] + '', which ties the
        pod to its quota.'' + '' Leave it as it is, or delete the pod.'''
    - expression: '!variables.namesItsQueue || !(''kueue.x-k8s.io/queue-name'' in variables.changed) || (variables.wasGated
        && variables.labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''')'
      reason: Forbidden
      message: This pod is queued by its label kueue.x-k8s.io/queue-name. That can name another queue while the pod
        waits, and cannot be removed. To use another queue after that, delete the pod and submit the job again.
    - expression: '!variables.chargedAsPod || !(''spark-role'' in variables.changed)'
      reason: Forbidden
      message: Usher finds a job's pods by the label spark-role, so it cannot change. Leave it as it is, or delete the
        pod.
    - expression: '!variables.inClientMode || !(''spark-app-selector'' in variables.changed)'
      reason: Forbidden
      message: Usher finds a session's executors by the label spark-app-selector, so it cannot change. Leave it as it
        is, or delete the pod.
    - expression: request.?subResource.orValue('') != 'resize' || variables.requests.all(pair, pair[1].all(name, !quantity(pair[1][name]).isGreaterThan(quantity(pair[0][?name].orValue('0')))))
      reason: Forbidden
      message: This pod is charged for its present requests, so it cannot grow in place. Ask for larger pods in its
        job.
    {{- if .Values.operators.apache }}
    - expression: '!variables.changed.exists(key, key in [''spark-role'', ''spark.operator/spark-app-name'', ''spark.operator/spark-cluster-name''])'
      reason: Forbidden
      message: Usher finds a job's pods by the labels spark-role, spark.operator/spark-app-name, spark.operator/spark-cluster-name,
        so these cannot change. Leave them as they are, or delete the pod.
    {{- end }}
    {{- if .Values.operators.kubeflow }}
    - expression: '!variables.changed.exists(key, key in [''spark-role'', ''sparkoperator.k8s.io/app-name''])'
      reason: Forbidden
      message: Usher finds a job's pods by the labels spark-role, sparkoperator.k8s.io/app-name, so these cannot change.
        Leave them as they are, or delete the pod.
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-pods
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-pods
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-extras
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    objectSelector:
      matchLabels:
        kueue-usher.dev/managed: 'true'
    resourceRules:
    - apiGroups:
      - kueue.x-k8s.io
      apiVersions:
      - '*'
      resources:
      - workloads
      operations:
      - UPDATE
      - DELETE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  - name: not-usher
    expression: request.userInfo.username != 'system:serviceaccount:usher-system:usher'
  variables:
  - name: conditions
    expression: oldObject.?status.?conditions.orValue([]).filter(c, c.status == 'True').map(c, c.type)
  - name: guarded
    expression: '''QuotaReserved'' in variables.conditions && !(''Finished'' in variables.conditions) && !has(namespaceObject.metadata.deletionTimestamp)'
  validations:
  - expression: '!variables.guarded || request.operation != ''UPDATE'' || has(object.metadata.ownerReferences) ||
      !has(oldObject.metadata.ownerReferences)'
    reason: Forbidden
    message: This Workload holds quota, so it keeps its owner until Usher has given that back.
  - expression: '!variables.guarded || !(''kueue-usher.dev/guarantee'' in oldObject.metadata.?labels.orValue({}))
      || (request.operation == ''UPDATE'' && [''kueue-usher.dev/managed'', ''kueue-usher.dev/guarantee'', ''spark-app-selector''].all(key,
      object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]))'
    reason: Forbidden
    messageExpression: '''This Workload holds the quota of a block of extra executors, so only Usher deletes or
      relabels it.'' + '' To evict them, run kubectl patch workload -n '' + request.namespace + '' '' + oldObject.metadata.name
      + '' --type merge -p \''{"spec":{"active":false}}\''. Usher then deletes their pods, and the Workload after
      them.'''
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-extras
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-extras
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-charged-pods
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    objectSelector:
      matchLabels:
        kueue-usher.dev/managed: 'true'
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - pods
      - pods/status
      operations:
      - CREATE
      - UPDATE
      - DELETE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  - name: charged-as-pod
    expression: '[object == null ? oldObject : object].exists(pod, [''kueue-usher.dev/queued-as'', ''kueue-usher.dev/guarantee''].exists(key,
      pod.metadata.?labels[?key].hasValue()))'
  variables:
  - name: orphans
    expression: 'request.operation == ''DELETE'' ? dyn(request).?options.?orphanDependents.orValue(dyn(request).?options.?propagationPolicy.orValue(
      ''orphan'' in oldObject.metadata.?finalizers.orValue([]) ? ''Orphan'' : '''') == ''Orphan'') : ''orphan''
      in object.metadata.?finalizers.orValue([]) && (oldObject == null || !(''orphan'' in oldObject.metadata.?finalizers.orValue([])))'
  - name: idle
    expression: oldObject.?status.?phase.orValue('') in ['Succeeded', 'Failed'] || oldObject.spec.?schedulingGates.orValue([]).exists(gate,
      gate.name == 'kueue-usher.dev/quota')
  validations:
  - expression: '!variables.orphans || (request.operation == ''DELETE'' && variables.idle)'
    reason: Forbidden
    message: Orphaning would free this pod's quota while it, or its executors, still run. Delete it with --cascade=background,
      and do not give it the finalizer orphan.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-charged-pods
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-charged-pods
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-evictions
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - pods/eviction
      operations:
      - CREATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  validations:
  - expression: '!dyn(object).?deleteOptions.?orphanDependents.orValue(false) && dyn(object).?deleteOptions.?propagationPolicy.orValue('''')
      != ''Orphan'''
    reason: Forbidden
    message: Orphaning could free a queued pod's quota while it still runs. Evict it with no propagationPolicy or
      orphanDependents.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-evictions
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-evictions
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-usage
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
      - key: kueue-usher.dev/usage
        operator: Exists
    resourceRules:
    - apiGroups:
      - '*'
      apiVersions:
      - '*'
      resources:
      - '*'
      - pods/status
      operations:
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  - name: not-usher
    expression: request.userInfo.username != 'system:serviceaccount:usher-system:usher'
  - name: own-record
    expression: '[dyn(object), dyn(oldObject)].exists(each, each.metadata.?labels[?''kueue-usher.dev/usage''].orValue('''')
      == dyn(oldObject).metadata.uid)'
  validations:
  - expression: '[''labels'', ''annotations''].all(field, dyn(object.metadata)[?field][?''kueue-usher.dev/usage'']
      == dyn(oldObject.metadata)[?field][?''kueue-usher.dev/usage''])'
    reason: Forbidden
    message: Only Usher changes the label and the annotation kueue-usher.dev/usage, which record the quota that
      this job has held. Use kubectl apply, patch or edit, and leave both as they are.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-usage
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-usage
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-priorities
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Ignore
  matchConstraints:
    namespaceSelector: {}
    objectSelector:
      matchLabels:
        kueue-usher.dev/managed: 'true'
    resourceRules:
    - apiGroups:
      - kueue.x-k8s.io
      apiVersions:
      - '*'
      resources:
      - workloads
      operations:
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: by-kueue
    expression: request.userInfo.username.matches('^system:serviceaccount:[^:]+:.*kueue-controller-manager$')
  - name: lowers
    expression: object.spec.?priority.orValue(0) < oldObject.spec.?priority.orValue(0)
  variables:
  - name: settled
    expression: oldObject.metadata.?annotations[?'kueue-usher.dev/extras-priority'].orValue('').split(' ')[0]
  - name: runs
    expression: oldObject.?status.?conditions.orValue([]).filter(c, c.status == 'True' && c.type in ['Admitted',
      'Evicted', 'Finished']).map(c, c.type) == ['Admitted']
  validations:
  - expression: '!variables.runs || variables.settled == '''' || int(variables.settled) <= object.spec.priority'
    reason: Forbidden
    message: Usher first lowers this job's waiting executors, which would otherwise preempt it. Try again.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-priorities
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-priorities
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-pod-updates
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - pods
      operations:
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  - name: usher
    expression: request.userInfo.username == 'system:serviceaccount:usher-system:usher'
  - name: more-than-a-drivers-deadline
    expression: '!(oldObject.metadata.?labels[?''kueue-usher.dev/managed''].orValue('''') == ''true'' && oldObject.metadata.labels[?''spark-role''].orValue('''')
      == ''driver'' && object.spec.?activeDeadlineSeconds.orValue(0) == 1 && [dyn(object.spec), dyn(oldObject.spec)].all(spec,
      spec.all(field, field == ''activeDeadlineSeconds'' || dyn(object.spec)[?field] == dyn(oldObject.spec)[?field]))
      && [''labels'', ''annotations'', ''finalizers'', ''ownerReferences'', ''generateName''].all(field, dyn(object.metadata)[?field]
      == dyn(oldObject.metadata)[?field]))'
  variables:
  - name: oldGates
    expression: oldObject.spec.?schedulingGates.orValue([]).map(gate, gate.name)
  - name: gates
    expression: object.spec.?schedulingGates.orValue([]).map(gate, gate.name)
  - name: gated
    expression: '''kueue-usher.dev/quota'' in variables.oldGates'
  - name: changedKeys
    expression: '[''labels'', ''annotations''].map(field, [dyn(oldObject.metadata)[?field].orValue({}), dyn(object.metadata)[?field].orValue({})])
      .map(pair, pair[0].filter(key, !(key in pair[1])) + pair[1].filter(key, pair[0][?key] != pair[1][?key]))'
  validations:
  - expression: oldObject.metadata.?labels[?'kueue-usher.dev/managed'].orValue('') == 'true' && (variables.gated
      || oldObject.metadata.labels[?'kueue-usher.dev/queued-as'].orValue('') == 'driver')
    reason: Forbidden
    message: Usher may update only its own pods, while they have the scheduling gate kueue-usher.dev/quota or are
      queued as jobs.
  - expression: '!(''kueue-usher.dev/queued-as'' in variables.changedKeys[0])'
    reason: Forbidden
    message: Usher may not change the label kueue-usher.dev/queued-as, which its rights depend on.
  - expression: variables.gated || (object.spec == oldObject.spec && variables.changedKeys.all(keys, keys.all(key,
      key.matches('^kueue-usher[.]dev/(state|awaits|fence|message|reasons|requests|requests-basis|placement|lost-placements|measured-size|format|failed-start|usage)$'))))
    reason: Forbidden
    message: Once a driver is ungated, Usher may change only its marks.
  - expression: '[dyn(object.spec), dyn(oldObject.spec)].all(spec, spec.all(field, field in [''nodeSelector'', ''tolerations'',
      ''schedulingGates''] || dyn(object.spec)[?field] == dyn(oldObject.spec)[?field])) && [''finalizers'', ''ownerReferences'',
      ''generateName''].all(field, dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])'
    reason: Forbidden
    message: Usher may change only a pod's labels, annotations, nodeSelector, tolerations and schedulingGates.
  - expression: variables.oldGates.all(name, name in variables.gates || name in ['kueue-usher.dev/quota', 'kueue.x-k8s.io/topology'])
    reason: Forbidden
    message: Usher may remove only its own scheduling gate and Kueue's topology gate.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-pod-updates
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-pod-updates
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-pod-deletions
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
      - key: kueue-usher.dev/managed
        operator: NotIn
        values:
        - 'true'
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - pods
      operations:
      - DELETE
      scope: Namespaced
  matchConditions:
    - name: not-exempt
      expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
        in request.userInfo.groups)
    - name: usher
      expression: request.userInfo.username == 'system:serviceaccount:usher-system:usher'
    - name: names-no-workload-of-ushers
      expression: oldObject.metadata.?labels[?'kueue.x-k8s.io/managed'].hasValue() || !oldObject.metadata.?annotations[?'kueue.x-k8s.io/workload'].orValue('')
        .matches('-[0-9a-f]{16}$|^extras-(.+-)?[0-9a-f]{12}-[0-9]+$')
    {{- if .Values.operators.apache }}
    - name: spark.apache.org/sparkapplications
      expression: '!(oldObject.metadata.?labels[?''spark.operator/spark-app-name''].hasValue() && !oldObject.metadata.?labels[?''kueue.x-k8s.io/managed''].hasValue()
        && oldObject.metadata.?annotations[?''kueue.x-k8s.io/workload''].orValue('''').startsWith(''sparkapplication-''))'
    {{- end }}
    {{- if .Values.operators.apache }}
    - name: spark.apache.org/sparkclusters
      expression: '!(oldObject.metadata.?labels[?''spark.operator/spark-cluster-name''].hasValue() && !oldObject.metadata.?labels[?''kueue.x-k8s.io/managed''].hasValue()
        && oldObject.metadata.?annotations[?''kueue.x-k8s.io/workload''].orValue('''').startsWith(''sparkcluster-''))'
    {{- end }}
    {{- if .Values.operators.kubeflow }}
    - name: sparkoperator.k8s.io/sparkapplications
      expression: '!(oldObject.metadata.?labels[?''sparkoperator.k8s.io/app-name''].hasValue() && !oldObject.metadata.?labels[?''kueue.x-k8s.io/managed''].hasValue()
        && oldObject.metadata.?annotations[?''kueue.x-k8s.io/workload''].orValue('''').startsWith(''sparkapplication-''))'
    {{- end }}
  validations:
  - expression: 'false'
    reason: Forbidden
    message: Usher may delete only the pods of its own jobs. If this is one, run usher doctor.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-pod-deletions
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-pod-deletions
  validationActions:
  - Deny
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-required-pods
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kueue-usher.dev/queueing: required
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
    objectSelector:
      matchExpressions:
      - key: spark-role
        operator: In
        values:
        - driver
        - executor
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - pods
      - pods/status
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  - name: takes-a-role
    expression: object.metadata.?labels[?'spark-role'].orValue('') in ['driver', 'executor'] && (oldObject == null
      || oldObject.metadata.?labels[?'spark-role'] != object.metadata.?labels[?'spark-role'])
  variables:
  - name: labels
    expression: object.metadata.labels
  - name: role
    expression: variables.labels['spark-role']
  - name: managed
    expression: variables.labels[?'kueue-usher.dev/managed'].orValue('') == 'true'
  - name: hasQueue
    expression: variables.labels[?'kueue.x-k8s.io/queue-name'].orValue('') != ''
  - name: guarantee
    expression: variables.labels[?'kueue-usher.dev/guarantee'].orValue('')
  - name: queued
    expression: 'variables.managed && object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == ''kueue-usher.dev/quota'')
      && (variables.role == ''driver'' ? variables.hasQueue && variables.labels[?''kueue-usher.dev/queued-as''].orValue('''')
      == ''driver'' : variables.guarantee != '''' && (variables.guarantee != ''none'' || variables.hasQueue))'
  - name: holdsPods
    expression: namespaceObject.metadata.?labels[?'kueue-usher.dev/hold'].orValue('') == 'pods'
  - name: group
    expression: '''sparkoperator.k8s.io/app-name'' in variables.labels ? ''sparkoperator.k8s.io'' : ''spark.apache.org'''
  - name: byOperator
    expression: '[''spark.operator/spark-app-name'', ''sparkoperator.k8s.io/app-name''].exists(key, key in variables.labels)
      && object.metadata.?ownerReferences.orValue([]).all(owner, owner.kind == ''SparkApplication'') && authorizer.group(variables.group).resource(''sparkapplications'').subresource(''status'')
      .namespace(request.namespace).check(''update'').allowed()'
  - name: installed
    expression: authorizer.serviceAccount('usher-system', 'usher').group(variables.group).resource('sparkapplications')
      .subresource('finalizers').check('update').allowed()
  - name: ofStartedApplication
    expression: variables.role == 'driver' && variables.managed && !variables.holdsPods && variables.byOperator
      && variables.installed
  - name: remedy
    expression: 'variables.managed || object.metadata.?annotations[?''kueue.x-k8s.io/workload''].hasValue() ? ''It
      has the marks of a queued job, but would not wait for quota. Submit the job again, without'' + '' labels or
      annotations copied from another pod. A job that started before queueing was required'' + '' needs that too.''
      : variables.hasQueue ? ''It names a queue, but Usher has not queued it. Submit it as a SparkApplication with
      that label,'' + '' or have an administrator run usher doctor: queueing pods needs usher install --spark-submit.''
      : ''Name a LocalQueue, with --conf spark.kubernetes.'' + variables.role + ''.label.kueue.x-k8s.io/queue-name=NAME
      or the same label on its SparkApplication.'''
  validations:
  - expression: oldObject == null
    reason: Forbidden
    messageExpression: '''Namespace '' + request.namespace + '' requires queueing, so a pod that exists cannot become
      a Spark '' + variables.role + ''. Create a new pod with the labels spark-role and kueue.x-k8s.io/queue-name.'''
  - expression: oldObject != null || variables.queued || variables.ofStartedApplication
    reason: Forbidden
    messageExpression: '''Namespace '' + request.namespace + '' requires queueing, and this Spark '' + variables.role
      + '' is not queued. '' + variables.remedy'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-required-pods
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-required-pods
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-format
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: usher-system
    objectSelector:
      matchExpressions:
      - key: kueue-usher.dev/format
        operator: Exists
    resourceRules:
    - apiGroups:
      - ''
      - apps
      - serving.knative.dev
      apiVersions:
      - v1
      resources:
      - serviceaccounts
      - deployments
      - services
      resourceNames:
      - usher
      operations:
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  - name: not-derived
    expression: '!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))'
  variables:
  - name: versions
    expression: '[dyn(oldObject), dyn(object)].map(each, each.metadata.?labels[?''kueue-usher.dev/format''].orValue(''''))
      .map(text, text.matches(''^[0-9]{1,9}$'') ? int(text) : 0)'
  validations:
  - expression: variables.versions[1] >= variables.versions[0]
    reason: Forbidden
    messageExpression: '''The installed Usher stores format version '' + string(variables.versions[0]) + '', which
      this earlier'' + '' release would misread. To go back, first run usher uninstall --all with the installed
      release.'''
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-format
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-format
  validationActions:
  - Deny
{{- if .Values.knative.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-channel
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - usher-system
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - messaging.knative.dev
      apiVersions:
      - '*'
      resources:
      - inmemorychannels/status
      operations:
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  validations:
  - expression: '!object.?status.?address.?url.orValue('''').contains(''.usher-system.svc'')'
    reason: Forbidden
    message: This channel's status.address is in usher-system, so it would receive Usher's events. Leave the status
      to Knative.
{{- end }}
{{- if .Values.knative.enabled }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-channel
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-channel
  validationActions:
  - Deny
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-hold-apache-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
      - spark.apache.org
      apiVersions:
      - v1
      resources:
      - sparkapplications
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
    matchPolicy: Exact
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  variables:
  - name: holdField
    expression: '''spec.suspend: true'''
  - name: held
    expression: object.?spec.?suspend.orValue(false)
  - name: wasHeld
    expression: oldObject.?spec.?suspend.orValue(false)
  - name: finished
    expression: oldObject.?status.?currentState.?currentStateSummary.orValue('') in ['ResourceReleased', 'TerminatedWithoutReleaseResources']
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
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-hold-apache-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-hold-apache-application
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-required-apache-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
      - spark.apache.org
      apiVersions:
      - v1
      resources:
      - sparkapplications
      - sparkapplications/status
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  variables:
  - name: holdField
    expression: '''spec.suspend: true'''
  - name: held
    expression: object.?spec.?suspend.orValue(false)
  - name: wasHeld
    expression: oldObject.?spec.?suspend.orValue(false)
  - name: finished
    expression: oldObject.?status.?currentState.?currentStateSummary.orValue('') in ['ResourceReleased', 'TerminatedWithoutReleaseResources']
  - name: cancelled
    expression: 'false'
  - name: wasCancelled
    expression: 'false'
  - name: holdable
    expression: 'true'
  - name: isApplication
    expression: 'true'
  - name: runsAgain
    expression: 'false'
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
  - expression: variables.creating || !variables.unqueued || request.requestResource.version == 'v1'
    reason: Forbidden
    messageExpression: variables.cause + ', and spark.apache.org/' + request.requestResource.version + ' has no
      spec.suspend, so this write could start the job. Use apiVersion spark.apache.org/v1.'
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-required-apache-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-required-apache-application
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-charged-apache-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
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
      - DELETE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  variables:
  - name: held
    expression: object.?spec.?suspend.orValue(false)
  - name: wasHeld
    expression: oldObject.?spec.?suspend.orValue(false)
  - name: finished
    expression: oldObject.?status.?currentState.?currentStateSummary.orValue('') in ['ResourceReleased', 'TerminatedWithoutReleaseResources']
  - name: cancelled
    expression: 'false'
  - name: wasCancelled
    expression: 'false'
  - name: holdable
    expression: 'true'
  - name: runsAgain
    expression: 'false'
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
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-charged-apache-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-charged-apache-application
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-hold-apache-cluster
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
      - spark.apache.org
      apiVersions:
      - v1
      resources:
      - sparkclusters
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
    matchPolicy: Exact
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  variables:
  - name: holdField
    expression: '''spec.suspend: true'''
  - name: held
    expression: object.?spec.?suspend.orValue(false)
  - name: wasHeld
    expression: oldObject.?spec.?suspend.orValue(false)
  - name: finished
    expression: oldObject.?status.?currentState.?currentStateSummary.orValue('') in ['SchedulingFailure', 'Failed',
      'ResourceReleased']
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
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-hold-apache-cluster
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-hold-apache-cluster
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-required-apache-cluster
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
      - spark.apache.org
      apiVersions:
      - v1
      resources:
      - sparkclusters
      - sparkclusters/status
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  variables:
  - name: holdField
    expression: '''spec.suspend: true'''
  - name: held
    expression: object.?spec.?suspend.orValue(false)
  - name: wasHeld
    expression: oldObject.?spec.?suspend.orValue(false)
  - name: finished
    expression: oldObject.?status.?currentState.?currentStateSummary.orValue('') in ['SchedulingFailure', 'Failed',
      'ResourceReleased']
  - name: cancelled
    expression: 'false'
  - name: wasCancelled
    expression: 'false'
  - name: holdable
    expression: 'true'
  - name: isApplication
    expression: 'false'
  - name: runsAgain
    expression: 'false'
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
  - expression: variables.creating || !variables.unqueued || request.requestResource.version == 'v1'
    reason: Forbidden
    messageExpression: variables.cause + ', and spark.apache.org/' + request.requestResource.version + ' has no
      spec.suspend, so this write could start the job. Use apiVersion spark.apache.org/v1.'
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-required-apache-cluster
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-required-apache-cluster
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-charged-apache-cluster
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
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
      - DELETE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  variables:
  - name: held
    expression: object.?spec.?suspend.orValue(false)
  - name: wasHeld
    expression: oldObject.?spec.?suspend.orValue(false)
  - name: finished
    expression: oldObject.?status.?currentState.?currentStateSummary.orValue('') in ['SchedulingFailure', 'Failed',
      'ResourceReleased']
  - name: cancelled
    expression: 'false'
  - name: wasCancelled
    expression: 'false'
  - name: holdable
    expression: 'true'
  - name: runsAgain
    expression: 'false'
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
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-charged-apache-cluster
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-charged-apache-cluster
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-version-apache-spark
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    matchPolicy: Exact
    resourceRules:
    - apiGroups:
      - spark.apache.org
      apiVersions:
      - '*'
      resources:
      - sparkapplications
      - sparkapplications/status
      - sparkclusters
      - sparkclusters/status
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
    objectSelector:
      matchExpressions:
      - key: kueue.x-k8s.io/queue-name
        operator: Exists
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  validations:
  - expression: request.resource.version == 'v1' || (request.operation == 'CREATE' && dyn(object).?spec.?suspend.orValue(false)
      == true) || [object, oldObject].all(job, job == null || job.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('')
      == '')
    reason: Forbidden
    messageExpression: '''spark.apache.org/'' + request.resource.version + '' has no spec.suspend, so this write
      would start'' + '' the job outside its queue. Use apiVersion spark.apache.org/v1.'''
{{- end }}
{{- if .Values.operators.apache }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-version-apache-spark
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-version-apache-spark
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if and .Values.operators.apache (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicy
metadata:
  name: usher-suspend-apache-spark
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: 'object.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' ? Object{spec:
        {"suspend": true}} : Object{}'
{{- end }}
{{- if and .Values.operators.apache (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-suspend-apache-spark
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-suspend-apache-spark
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if and .Values.operators.apache (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicy
metadata:
  name: usher-reapply-apache-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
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
{{- end }}
{{- if and .Values.operators.apache (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-reapply-apache-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-reapply-apache-application
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if and .Values.operators.apache (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicy
metadata:
  name: usher-reapply-apache-cluster
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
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
{{- end }}
{{- if and .Values.operators.apache (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-reapply-apache-cluster
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-reapply-apache-cluster
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if and .Values.operators.apache (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicy
metadata:
  name: usher-default-queue-apache-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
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
{{- end }}
{{- if and .Values.operators.apache (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-default-queue-apache-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-default-queue-apache-application
  paramRef:
    name: default
    parameterNotFoundAction: Allow
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if and .Values.operators.apache (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicy
metadata:
  name: usher-default-queue-apache-cluster
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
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
{{- end }}
{{- if and .Values.operators.apache (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-default-queue-apache-cluster
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-default-queue-apache-cluster
  paramRef:
    name: default
    parameterNotFoundAction: Allow
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if .Values.operators.kubeflow }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-hold-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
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
{{- end }}
{{- if .Values.operators.kubeflow }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-hold-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-hold-kubeflow-application
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if .Values.operators.kubeflow }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-required-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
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
{{- end }}
{{- if .Values.operators.kubeflow }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-required-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-required-kubeflow-application
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if .Values.operators.kubeflow }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-charged-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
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
{{- end }}
{{- if .Values.operators.kubeflow }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-charged-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-charged-kubeflow-application
  validationActions:
  - Deny
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if and .Values.operators.kubeflow (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicy
metadata:
  name: usher-suspend-kubeflow-spark
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector: {}
    objectSelector: {}
    matchPolicy: Exact
    resourceRules:
    - apiGroups:
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      resources:
      - sparkapplications
      operations:
      - CREATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  mutations:
  - patchType: ApplyConfiguration
    applyConfiguration:
      expression: 'object.metadata.?labels[?''kueue.x-k8s.io/queue-name''].orValue('''') != '''' ? Object{spec:
        {"suspend": true}} : Object{}'
{{- end }}
{{- if and .Values.operators.kubeflow (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-suspend-kubeflow-spark
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-suspend-kubeflow-spark
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if and .Values.operators.kubeflow (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicy
metadata:
  name: usher-reapply-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
      - sparkoperator.k8s.io
      apiVersions:
      - v1beta2
      resources:
      - sparkapplications
      operations:
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  - name: queued
    expression: oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != ''
  variables:
  - name: held
    expression: object.?spec.?suspend.orValue(false)
  - name: wasHeld
    expression: oldObject.?spec.?suspend.orValue(false)
  - name: finished
    expression: oldObject.?status.?applicationState.?state.orValue('') in ['COMPLETED', 'FAILED']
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
{{- end }}
{{- if and .Values.operators.kubeflow (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-reapply-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-reapply-kubeflow-application
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if and .Values.operators.kubeflow (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicy
metadata:
  name: usher-default-queue-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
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
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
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
      in [dyn(null), dyn('''')]) || !(dyn(object)[?''spec''][?''driver''][?''labels''][?''kueue.x-k8s.io/queue-name''].orValue(dyn(null))
      in [dyn(null), dyn('''')]) || !(dyn(object)[?''spec''][?''driver''][?''template''][?''metadata''][?''labels''][?''kueue.x-k8s.io/queue-name''].orValue(dyn(null))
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
{{- end }}
{{- if and .Values.operators.kubeflow (include "usher.mutatingVersion" .) }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-default-queue-kubeflow-application
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-default-queue-kubeflow-application
  paramRef:
    name: default
    parameterNotFoundAction: Allow
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if include "usher.mutatingVersion" . }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicy
metadata:
  name: usher-kueue-claims-pods
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - pods
      operations:
      - CREATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  - name: may-be-ushers
    expression: '[''kueue-usher.dev/managed'', ''spark-role''].exists(key, object.metadata.?labels[?key].hasValue())
      || object.metadata.?annotations[?''kueue.x-k8s.io/workload''].hasValue()'
  variables:
  - name: labels
    expression: object.metadata.?labels.orValue({})
  - name: annotations
    expression: object.metadata.?annotations.orValue({})
  - name: gates
    expression: object.spec.?schedulingGates.orValue([]).map(gate, gate.name)
  - name: owners
    expression: object.metadata.?ownerReferences.orValue([])
  - name: managed
    expression: variables.labels[?'kueue-usher.dev/managed'].orValue('') == 'true'
  - name: guarantee
    expression: variables.labels[?'kueue-usher.dev/guarantee'].orValue('')
  - name: newGates
    expression: '!variables.managed || variables.guarantee == '''' || ''kueue-usher.dev/quota'' in variables.gates
      ? [] : [''kueue-usher.dev/quota''] + (variables.guarantee == ''none'' ? [] : [''kueue.x-k8s.io/topology''])'
  - name: gated
    expression: variables.managed && 'kueue-usher.dev/quota' in variables.gates + variables.newGates
  - name: job
    expression: 'size(variables.owners) > 0 ? [string(variables.owners[0].apiVersion), string(variables.owners[0].kind)]
      : variables.labels[?''spark-role''].orValue('''') != ''driver'' ? ['''', ''''] : [''sparkoperator.k8s.io/app-name''
      in variables.labels ? ''sparkoperator.k8s.io/'' : ''spark.apache.org/'', ''SparkApplication'']'
  - name: group
    expression: variables.job[0].split('/')[0]
  - name: resource
    expression: variables.job[1].lowerAscii() + 's'
  - name: installed
    expression: variables.job[0].contains('/') && authorizer.serviceAccount('usher-system', 'usher') .group(variables.group).resource(variables.resource).subresource('finalizers').check('update').allowed()
  - name: byClusterController
    expression: size(variables.owners) > 0 && authorizer.group('').resource('pods').check('create').allowed()
  - name: byOperator
    expression: variables.group.contains('.') && authorizer.group(variables.group).resource(variables.resource)
      .subresource('status').namespace(request.namespace).check('update').allowed()
  - name: ofStatefulSet
    expression: variables.managed && variables.job == ['apps/v1', 'StatefulSet'] && (!variables.labels[?'kueue-usher.dev/reserved-pods'].orValue('').matches('^[0-9]{1,9}$')
      || int(variables.labels[?'apps.kubernetes.io/pod-index'].orValue('0')) < int(variables.labels['kueue-usher.dev/reserved-pods']))
  - name: ofQueuedJob
    expression: (variables.managed || variables.annotations[?'kueue.x-k8s.io/workload'].orValue('').matches('-[0-9a-f]{16}$'))
      && variables.owners.all(owner, owner.kind == variables.job[1]) && (variables.ofStatefulSet || variables.installed)
      && (variables.byClusterController || variables.byOperator)
  - name: hasParent
    expression: '''kueue.x-k8s.io/pod-suspending-parent'' in variables.annotations'
  - name: takesClaimOff
    expression: ('kueue.x-k8s.io/managed' in variables.labels || variables.hasParent) && !('kueue.x-k8s.io/pod-group-name'
      in variables.labels || 'kueue.x-k8s.io/pod-group-name' in variables.annotations) && (variables.gated || (!variables.hasParent
      && variables.ofQueuedJob))
  - name: keptGates
    expression: '!variables.takesClaimOff || !(''kueue.x-k8s.io/admission'' in variables.gates) ? variables.gates
      : variables.gates.filter(name, name != ''kueue.x-k8s.io/admission'' && (name != ''kueue.x-k8s.io/topology''
      || variables.gates.indexOf(name) < variables.gates.indexOf(''kueue.x-k8s.io/admission'')))'
  - name: defaultedQueue
    expression: variables.labels[?'kueue.x-k8s.io/queue-name'].orValue('') == 'default' && !('kueue-usher.dev/queued-as'
      in variables.labels) && variables.guarantee != 'none'
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: '(!variables.takesClaimOff && size(variables.newGates) == 0 ? [] : [JSONPatch{op: ''add'', path:
        ''/spec/schedulingGates'', value: (variables.keptGates + variables.newGates.filter(name, !(name in variables.keptGates)))
        .map(name, {''name'': name})}]) + (!variables.takesClaimOff ? [] : [JSONPatch{op: ''add'', path: ''/metadata/finalizers'',
        value: object.metadata.?finalizers.orValue([]).filter(name, name != ''kueue.x-k8s.io/managed'')}] + ([''kueue.x-k8s.io/managed'']
        + (variables.defaultedQueue ? [''kueue.x-k8s.io/queue-name''] : [])) .filter(key, key in variables.labels)
        .map(key, JSONPatch{op: ''remove'', path: ''/metadata/labels/'' + jsonpatch.escapeKey(key)}) + [''kueue.x-k8s.io/role-hash'',
        ''kueue.x-k8s.io/pod-suspending-parent''] .filter(key, key in variables.annotations) .map(key, JSONPatch{op:
        ''remove'', path: ''/metadata/annotations/'' + jsonpatch.escapeKey(key)}))'
{{- end }}
{{- if include "usher.mutatingVersion" . }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-kueue-claims-pods
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-kueue-claims-pods
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if include "usher.mutatingVersion" . }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicy
metadata:
  name: usher-kueue-claims-apps
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
    objectSelector: {}
    resourceRules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      resources:
      - deployments
      - statefulsets
      operations:
      - CREATE
      - UPDATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  - name: ushers
    expression: object.spec.template.?metadata.?labels[?'kueue-usher.dev/managed'].orValue('') == 'true'
  - name: not-claimed-before
    expression: oldObject == null || !oldObject.spec.template.?metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].hasValue()
  variables:
  - name: template
    expression: object.spec.template.metadata
  - name: owners
    expression: object.metadata.?ownerReferences.orValue([])
  - name: claimed
    expression: variables.template.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].orValue('') == request.kind.kind.lowerAscii()
  - name: group
    expression: variables.owners[0].apiVersion.split('/')[0]
  - name: resource
    expression: variables.owners[0].kind.lowerAscii() + 's'
  - name: installed
    expression: size(variables.owners) > 0 && variables.owners.all(owner, owner.kind == variables.owners[0].kind)
      && variables.owners[0].apiVersion.contains('/') && authorizer.serviceAccount('usher-system', 'usher') .group(variables.group).resource(variables.resource).subresource('finalizers').check('update').allowed()
  - name: byClusterController
    expression: authorizer.group('').resource('pods').check('create').allowed()
  - name: byOperator
    expression: variables.group.contains('.') && authorizer.group(variables.group).resource(variables.resource)
      .subresource('status').namespace(request.namespace).check('update').allowed()
  - name: ofExecutors
    expression: variables.template.labels[?'kueue-usher.dev/guarantee'].orValue('') != ''
  - name: vouchedFor
    expression: variables.ofExecutors || (variables.installed && (variables.byClusterController || variables.byOperator))
  - name: sameTemplate
    expression: oldObject != null && object.spec.template.spec == oldObject.spec.template.spec && object.metadata.?ownerReferences
      == oldObject.metadata.?ownerReferences && ['kueue-usher.dev/managed', 'kueue-usher.dev/guarantee', 'kueue-usher.dev/reserved-pods'].all(key,
      oldObject.spec.template.?metadata.?labels[?key] == variables.template.labels[?key])
  - name: trusted
    expression: (variables.sameTemplate && object.spec.?replicas == oldObject.spec.?replicas) || variables.vouchedFor
  - name: copiedLabel
    expression: request.kind.kind == 'StatefulSet' && !variables.sameTemplate && !variables.vouchedFor
  - name: paths
    expression: '[''/spec/template/metadata/annotations/kueue.x-k8s.io~1pod-suspending-parent''] + (request.kind.kind
      == ''StatefulSet'' ? (object.metadata.?labels[?''kueue.x-k8s.io/queue-name''].hasValue() ? [''/metadata/labels/kueue.x-k8s.io~1queue-name'']
      : []) : [''kueue.x-k8s.io/managed'', ''kueue.x-k8s.io/queue-name'', ''kueue.x-k8s.io/priority-class''] .filter(key,
      key in variables.template.labels && !object.spec.selector.?matchLabels[?key].hasValue()) .map(key, ''/spec/template/metadata/labels/''
      + key.replace(''/'', ''~1'')))'
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: '(variables.copiedLabel ? [''/spec/template/metadata/labels/kueue-usher.dev~1managed''] : variables.claimed
        && variables.trusted ? variables.paths : []) .map(path, JSONPatch{op: ''remove'', path: path})'
{{- end }}
{{- if include "usher.mutatingVersion" . }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-kueue-claims-apps
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-kueue-claims-apps
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if .Values.sparkSubmit }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicy
metadata:
  name: usher-spark-pods
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  paramKind:
    apiVersion: kueue.x-k8s.io/v1beta2
    kind: LocalQueue
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
    objectSelector:
      matchExpressions:
      - key: spark-role
        operator: In
        values:
        - driver
        - executor
    resourceRules:
    - apiGroups:
      - ''
      apiVersions:
      - v1
      resources:
      - pods
      operations:
      - CREATE
      scope: Namespaced
  matchConditions:
  - name: not-exempt
    expression: request.userInfo.username != '{{ .Values.kueueUser }}' && !('kueue-usher.dev:break-glass'
      in request.userInfo.groups)
  variables:
  - name: labels
    expression: object.metadata.labels
  - name: annotations
    expression: object.metadata.?annotations.orValue({})
  - name: required
    expression: namespaceObject.metadata.?labels[?'kueue-usher.dev/queueing'].orValue('') == 'required'
  - name: holdsPods
    expression: namespaceObject.metadata.?labels[?'kueue-usher.dev/hold'].orValue('') == 'pods'
  - name: ownQueue
    expression: variables.labels[?'kueue.x-k8s.io/queue-name'].orValue('')
  - name: queue
    expression: 'variables.ownQueue != '''' || params == null ? variables.ownQueue : ''default'''
  - name: guarantee
    expression: variables.labels[?'kueue-usher.dev/guarantee'].orValue('')
  - name: kueues
    expression: '''kueue.x-k8s.io/pod-group-name'' in variables.labels || ''kueue.x-k8s.io/pod-group-name'' in variables.annotations
      || (''kueue.x-k8s.io/pod-suspending-parent'' in variables.annotations && object.metadata.?ownerReferences.orValue([]).exists(owner,
      owner.apiVersion == ''apps/v1''))'
  - name: group
    expression: '''sparkoperator.k8s.io/app-name'' in variables.labels ? ''sparkoperator.k8s.io'' : ''spark.apache.org'''
  - name: byOperator
    expression: '[''spark.operator/spark-app-name'', ''sparkoperator.k8s.io/app-name''].exists(key, key in variables.labels)
      && object.metadata.?ownerReferences.orValue([]).all(owner, owner.kind == ''SparkApplication'') && authorizer.group(variables.group).resource(''sparkapplications'').subresource(''status'')
      .namespace(request.namespace).check(''update'').allowed()'
  - name: installed
    expression: authorizer.serviceAccount('usher-system', 'usher').group(variables.group).resource('sparkapplications')
      .subresource('finalizers').check('update').allowed()
  - name: ofQueuedJob
    expression: (variables.labels[?'kueue-usher.dev/managed'].orValue('') == 'true' || 'kueue.x-k8s.io/workload'
      in variables.annotations) && variables.installed
  - name: leftToOperator
    expression: variables.byOperator && (variables.ofQueuedJob || (!variables.holdsPods && (variables.ownQueue ==
      '' || 'kueue.x-k8s.io/managed' in variables.labels)))
  - name: isJob
    expression: variables.labels['spark-role'] == 'driver' && variables.queue != '' && !variables.kueues && ('kueue-usher.dev/queued-as'
      in variables.labels || (variables.required && variables.holdsPods) || !variables.leftToOperator)
  - name: isExecutor
    expression: variables.labels['spark-role'] == 'executor' && !variables.kueues
  - name: hasGuarantee
    expression: variables.isExecutor && !(variables.guarantee in ['', 'none'])
  - name: isAlone
    expression: variables.isExecutor && !variables.hasGuarantee && variables.queue != ''
  - name: newLabels
    expression: 'variables.isJob ? {''kueue-usher.dev/queued-as'': ''driver'', ''kueue.x-k8s.io/queue-name'': string(variables.queue)}
      : variables.isAlone ? {''kueue-usher.dev/guarantee'': ''none'', ''kueue.x-k8s.io/queue-name'': string(variables.queue)}
      : {}'
  - name: gates
    expression: object.spec.?schedulingGates.orValue([]).map(gate, gate.name)
  - name: newGates
    expression: '''kueue-usher.dev/quota'' in variables.gates ? [] : variables.hasGuarantee && !(''kueue.x-k8s.io/topology''
      in variables.gates) ? [''kueue-usher.dev/quota'', ''kueue.x-k8s.io/topology''] : [''kueue-usher.dev/quota'']'
  - name: spark
    expression: object.spec.containers.map(each, size(each.?args.orValue([])) > 0 && each.args[0] == variables.labels['spark-role']).indexOf(true)
  - name: container
    expression: '''/spec/containers/'' + string(variables.spark)'
  - name: env
    expression: object.spec.containers[variables.spark].?env.orValue([]).map(entry, entry.name)
  - name: numbers
    expression: '[''1'', ''2'', ''3'', ''4'', ''5'', ''6'', ''7'', ''8'', ''9'', ''10'', ''11'', ''12'', ''13'',
      ''14'', ''15'', ''16'']'
  - name: newEnv
    expression: ([['USHER_GUARANTEE', "metadata.annotations['kueue.x-k8s.io/workload']"], ['USHER_OWNER', "metadata.labels['kueue-usher.dev/owner']"]]
      + variables.numbers.map(number, ['USHER_SETTING_' + number, "metadata.annotations['kueue-usher.dev/spark-setting-"
      + number + "']"])) .filter(pair, !(pair[0] in variables.env))
  - name: newSettings
    expression: (variables.numbers.map(number, '$(USHER_SETTING_' + number + ')') + ['spark.kubernetes.executor.label.kueue-usher.dev/owner=$(USHER_OWNER)',
      'spark.kubernetes.executor.label.kueue-usher.dev/guarantee=$(USHER_GUARANTEE)', 'spark.kubernetes.executor.label.kueue-usher.dev/managed=true'])
      .filter(setting, !(setting in object.spec.containers[variables.spark].args))
  - name: newOptions
    expression: '[[''SPARK_JAVA_OPT_901'', ''-Dspark.decommission.enabled=true''], [''SPARK_JAVA_OPT_902'', ''-Dspark.storage.decommission.enabled=true''],
      [''SPARK_JAVA_OPT_903'', ''-Dspark.storage.decommission.shuffleBlocks.enabled=true''], [''SPARK_JAVA_OPT_904'',
      ''-Dspark.storage.decommission.rddBlocks.enabled=true''], [''SPARK_JAVA_OPT_905'', ''-Dspark.storage.decommission.replicationReattemptInterval=1s''],
      [''SPARK_JAVA_OPT_906'', ''-Dspark.executor.decommission.signal=TERM'']] .filter(pair, !(pair[0] in variables.env))'
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: '!(variables.isJob || variables.hasGuarantee || variables.isAlone) ? [] : [JSONPatch{op: ''add'',
        path: ''/metadata/labels/kueue-usher.dev~1managed'', value: ''true''}] + variables.newLabels.map(key, JSONPatch{op:
        ''add'', path: ''/metadata/labels/'' + jsonpatch.escapeKey(key), value: variables.newLabels[key]}) + (size(variables.gates)
        > 0 ? [] : [JSONPatch{op: ''add'', path: ''/spec/schedulingGates'', value: []}]) + variables.newGates.map(name,
        JSONPatch{op: ''add'', path: ''/spec/schedulingGates/-'', value: {''name'': name}})'
  - patchType: JSONPatch
    jsonPatch:
      expression: '!variables.isJob || variables.spark < 0 ? [] : (size(variables.annotations) > 0 ? [] : [JSONPatch{op:
        ''add'', path: ''/metadata/annotations'', value: {}}]) + variables.numbers.map(number, JSONPatch{op: ''add'',
        path: ''/metadata/annotations/kueue-usher.dev~1spark-setting-'' + number, value: ''spark.usher.unused=true''})
        + (size(variables.env) > 0 ? [] : [JSONPatch{op: ''add'', path: variables.container + ''/env'', value: []}])
        + variables.newEnv.map(pair, JSONPatch{op: ''add'', path: variables.container + ''/env/-'', value: {''name'':
        dyn(pair[0]), ''valueFrom'': dyn({''fieldRef'': {''fieldPath'': pair[1]}})}}) + variables.newSettings.map(setting,
        setting + '' --conf'').join('' '').split('' '') .filter(word, word != '''').map(word, JSONPatch{op: ''add'',
        path: variables.container + ''/args/1'', value: word})'
  - patchType: JSONPatch
    jsonPatch:
      expression: '!variables.isAlone || variables.spark < 0 || object.spec.containers[variables.spark].?lifecycle.?preStop.hasValue()
        ? [] : (size(variables.env) > 0 ? [] : [JSONPatch{op: ''add'', path: variables.container + ''/env'', value:
        []}]) + variables.newOptions.map(pair, JSONPatch{op: ''add'', path: variables.container + ''/env/-'', value:
        {''name'': pair[0], ''value'': pair[1]}})'
{{- end }}
{{- if .Values.sparkSubmit }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-spark-pods
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-spark-pods
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
{{- if .Values.sparkSubmit }}
---
apiVersion: admissionregistration.k8s.io/{{ include "usher.mutatingVersion" . }}
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-spark-pods-default-queue
  labels:
    app.kubernetes.io/part-of: usher
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
spec:
  policyName: usher-spark-pods
  paramRef:
    name: default
    parameterNotFoundAction: Allow
  {{- if .Values.namespaces }}
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values: {{ toJson .Values.namespaces }}
  {{- end }}
{{- end }}
