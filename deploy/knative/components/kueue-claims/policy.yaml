# Kueue's webhooks claim whatever has a queue label, or is in a namespace with a default queue. These policies
# run again after the webhooks, and take that claim off what already has its quota through Usher.
#
# Anyone can copy Usher's labels. So the claim stays unless Usher's gate holds the pod, or an operator creates it
# for a kind that Usher queues. An expression can afford two questions to the authorizer at most.
#
# Kueue's webhooks must keep their default reinvocationPolicy, Never, or they claim the pod again.
# Whoever may write the status of jobs passes for an operator, so do not give that right to tenants or to a
# GitOps tool that applies their pods. An Argo controller that is confined to some namespaces needs `update`
# on workflows/status to be recognized.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: usher-kueue-claims-pods
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE]
        scope: Namespaced
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
    # Only a policy that matched before the webhooks runs after them, and a Spark pod may have yet to get the label.
    - name: may-be-ushers
      expression: >-
        ['kueue-usher.dev/managed', 'spark-role'].exists(key, object.metadata.?labels[?key].hasValue())
        || object.metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue()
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
    # Spark 3.2 drops the gates of a template. A place may need Kueue's gate, and Usher lifts it where it does not.
    - name: newGates
      expression: >-
        !variables.managed || variables.guarantee == '' || 'kueue-usher.dev/quota' in variables.gates ? []
        : ['kueue-usher.dev/quota'] + (variables.guarantee == 'none' ? [] : ['kueue.x-k8s.io/topology'])
    - name: gated
      expression: variables.managed && 'kueue-usher.dev/quota' in variables.gates + variables.newGates
    # The job is the pod's owner. Kubeflow's operator may create a driver that has none.
    - name: job
      expression: >-
        size(variables.owners) > 0 ? [string(variables.owners[0].apiVersion), string(variables.owners[0].kind)]
        : variables.labels[?'spark-role'].orValue('') != 'driver' ? ['', '']
        : ['sparkoperator.k8s.io/app-name' in variables.labels ? 'sparkoperator.k8s.io/' : 'spark.apache.org/',
        'SparkApplication']
    - name: group
      expression: variables.job[0].split('/')[0]
    - name: resource
      expression: variables.job[1].lowerAscii() + 's'
    # Only a kind's component gives Usher this right in every namespace.
    - name: installed
      expression: >-
        variables.job[0].contains('/') && authorizer.serviceAccount('usher-system', 'usher')
        .group(variables.group).resource(variables.resource).subresource('finalizers').check('update').allowed()
    # Whoever may create pods in every namespace is not bound by this one's quota anyway. One that names no
    # owner may be applying a tenant's manifest.
    - name: byClusterController
      expression: size(variables.owners) > 0 && authorizer.group('').resource('pods').check('create').allowed()
    # The operator of a custom resource may be confined to some namespaces.
    - name: byOperator
      expression: >-
        variables.group.contains('.') && authorizer.group(variables.group).resource(variables.resource)
        .subresource('status').namespace(request.namespace).check('update').allowed()
    # The next policy leaves the label in a StatefulSet's template only if Kueue or Usher charges its pods.
    # A tenant may still scale it, so a pod beyond the count that Usher reserved stays Kueue's.
    - name: ofStatefulSet
      expression: >-
        variables.managed && variables.job == ['apps/v1', 'StatefulSet']
        && (!variables.labels[?'kueue-usher.dev/reserved-pods'].orValue('').matches('^[0-9]{1,9}$')
        || int(variables.labels[?'apps.kubernetes.io/pod-index'].orValue('0'))
        < int(variables.labels['kueue-usher.dev/reserved-pods']))
    # Runs from before the label have only the annotation. The names of Kueue's own Workloads end in five digits.
    - name: ofQueuedJob
      expression: >-
        (variables.managed || variables.annotations[?'kueue.x-k8s.io/workload'].orValue('').matches('-[0-9a-f]{16}$'))
        && variables.owners.all(owner, owner.kind == variables.job[1])
        && (variables.ofStatefulSet || variables.installed) && (variables.byClusterController || variables.byOperator)
    - name: hasParent
      expression: "'kueue.x-k8s.io/pod-suspending-parent' in variables.annotations"
    # Kueue's guide to spark-submit has executors come with the label and a parent, so a gated pod loses both.
    - name: takesClaimOff
      expression: >-
        ('kueue.x-k8s.io/managed' in variables.labels || variables.hasParent)
        && !('kueue.x-k8s.io/pod-group-name' in variables.labels || 'kueue.x-k8s.io/pod-group-name' in variables.annotations)
        && (variables.gated || (!variables.hasParent && variables.ofQueuedJob))
    # Kueue appends its admission gate and then, if it is missing, its topology gate. One before them is Usher's.
    - name: keptGates
      expression: >-
        !variables.takesClaimOff || !('kueue.x-k8s.io/admission' in variables.gates) ? variables.gates
        : variables.gates.filter(name, name != 'kueue.x-k8s.io/admission' && (name != 'kueue.x-k8s.io/topology'
        || variables.gates.indexOf(name) < variables.gates.indexOf('kueue.x-k8s.io/admission')))
    - name: defaultedQueue
      expression: >-
        variables.labels[?'kueue.x-k8s.io/queue-name'].orValue('') == 'default'
        && !('kueue-usher.dev/queued-as' in variables.labels)
        && variables.guarantee != 'none'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (!variables.takesClaimOff && size(variables.newGates) == 0 ? []
          : [JSONPatch{op: 'add', path: '/spec/schedulingGates', value:
          (variables.keptGates + variables.newGates.filter(name, !(name in variables.keptGates)))
          .map(name, {'name': name})}])
          + (!variables.takesClaimOff ? [] : [JSONPatch{op: 'add', path: '/metadata/finalizers',
          value: object.metadata.?finalizers.orValue([]).filter(name, name != 'kueue.x-k8s.io/managed')}]
          + (['kueue.x-k8s.io/managed'] + (variables.defaultedQueue ? ['kueue.x-k8s.io/queue-name'] : []))
          .filter(key, key in variables.labels)
          .map(key, JSONPatch{op: 'remove', path: '/metadata/labels/' + jsonpatch.escapeKey(key)})
          + ['kueue.x-k8s.io/role-hash', 'kueue.x-k8s.io/pod-suspending-parent']
          .filter(key, key in variables.annotations)
          .map(key, JSONPatch{op: 'remove', path: '/metadata/annotations/' + jsonpatch.escapeKey(key)}))
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-kueue-claims-pods
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-kueue-claims-pods
---
# Kueue claims these through their pod template, at every write.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: usher-kueue-claims-apps
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    objectSelector: {}
    resourceRules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments, statefulsets]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
    - name: ushers
      expression: object.spec.template.?metadata.?labels[?'kueue-usher.dev/managed'].orValue('') == 'true'
    # Kueue already counts such a one's pods, and refuses the removal of its queue label.
    - name: not-claimed-before
      expression: >-
        oldObject == null
        || !oldObject.spec.template.?metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].hasValue()
  variables:
    - name: template
      expression: object.spec.template.metadata
    - name: owners
      expression: object.metadata.?ownerReferences.orValue([])
    - name: claimed
      expression: >-
        variables.template.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].orValue('')
        == request.kind.kind.lowerAscii()
    # The next five variables tell who made the request, as in the policy above.
    - name: group
      expression: variables.owners[0].apiVersion.split('/')[0]
    - name: resource
      expression: variables.owners[0].kind.lowerAscii() + 's'
    - name: installed
      expression: >-
        size(variables.owners) > 0 && variables.owners.all(owner, owner.kind == variables.owners[0].kind)
        && variables.owners[0].apiVersion.contains('/') && authorizer.serviceAccount('usher-system', 'usher')
        .group(variables.group).resource(variables.resource).subresource('finalizers').check('update').allowed()
    - name: byClusterController
      expression: authorizer.group('').resource('pods').check('create').allowed()
    - name: byOperator
      expression: >-
        variables.group.contains('.') && authorizer.group(variables.group).resource(variables.resource)
        .subresource('status').namespace(request.namespace).check('update').allowed()
    # The policy above gates each pod of such a template, which Spark's statefulset allocator makes.
    - name: ofExecutors
      expression: variables.template.labels[?'kueue-usher.dev/guarantee'].orValue('') != ''
    - name: vouchedFor
      expression: >-
        variables.ofExecutors || (variables.installed && (variables.byClusterController || variables.byOperator))
    - name: sameTemplate
      expression: >-
        oldObject != null && object.spec.template.spec == oldObject.spec.template.spec
        && object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences
        && ['kueue-usher.dev/managed', 'kueue-usher.dev/guarantee', 'kueue-usher.dev/reserved-pods'].all(key,
        oldObject.spec.template.?metadata.?labels[?key] == variables.template.labels[?key])
    - name: trusted
      expression: >-
        (variables.sameTemplate && object.spec.?replicas == oldObject.spec.?replicas) || variables.vouchedFor
    # Kueue may claim only the pods of a StatefulSet, and those do not show who wrote their template.
    - name: copiedLabel
      expression: request.kind.kind == 'StatefulSet' && !variables.sameTemplate && !variables.vouchedFor
    # Kueue makes a Workload for a StatefulSet with a queue label. It makes none for a Deployment, whose label
    # stays: for its sake Kueue leaves alone the pods that it owns, such as those that Flink's JobManager creates.
    - name: paths
      expression: >-
        ['/spec/template/metadata/annotations/kueue.x-k8s.io~1pod-suspending-parent']
        + (request.kind.kind == 'StatefulSet'
        ? (object.metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue()
        ? ['/metadata/labels/kueue.x-k8s.io~1queue-name'] : [])
        : ['kueue.x-k8s.io/managed', 'kueue.x-k8s.io/queue-name', 'kueue.x-k8s.io/priority-class']
        .filter(key, key in variables.template.labels && !object.spec.selector.?matchLabels[?key].hasValue())
        .map(key, '/spec/template/metadata/labels/' + key.replace('/', '~1')))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (variables.copiedLabel ? ['/spec/template/metadata/labels/kueue-usher.dev~1managed']
          : variables.claimed && variables.trusted ? variables.paths : [])
          .map(path, JSONPatch{op: 'remove', path: path})
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-kueue-claims-apps
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-kueue-claims-apps
