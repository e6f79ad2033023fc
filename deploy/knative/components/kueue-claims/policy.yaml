# Kueue's webhooks claim whatever has a queue label, or is in a namespace with a default queue. These policies
# run again after the webhooks, and take that claim off what already has its quota through Usher.
#
# Anyone can copy Usher's labels. So where queueing is required, the claim stays unless Usher's gate holds the
# pod, or a controller is creating it. An expression can afford two questions to the authorizer at most.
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
    # Runs from before the label have only the annotation. The names of Kueue's own Workloads end in five digits.
    - name: ushers
      expression: >-
        variables.managed || variables.annotations[?'kueue.x-k8s.io/workload'].orValue('').matches('-[0-9a-f]{16}$')
    # A pod that Kueue queues with its parent or its group is not Usher's, whatever labels it has.
    - name: claimed
      expression: >-
        'kueue.x-k8s.io/managed' in variables.labels && 'kueue.x-k8s.io/admission' in variables.gates
        && !['kueue.x-k8s.io/pod-suspending-parent', 'kueue.x-k8s.io/pod-group-name']
        .exists(key, key in variables.labels || key in variables.annotations)
    - name: required
      expression: namespaceObject.metadata.?labels[?'kueue-usher.dev/queueing'].orValue('') == 'required'
    # Whoever may create pods in every namespace is not bound by this one's quota anyway. One that names no
    # owner may be applying a tenant's manifest.
    - name: byClusterController
      expression: size(variables.owners) > 0 && authorizer.group('').resource('pods').check('create').allowed()
    # The operator of a custom resource, which may be confined to some namespaces.
    - name: byOwnersOperator
      expression: >-
        size(variables.owners) > 0 && variables.owners[0].apiVersion.matches('[.].*/')
        && authorizer.group(variables.owners[0].apiVersion.split('/')[0])
        .resource(variables.owners[0].kind.lowerAscii() + 's').subresource('status')
        .namespace(request.namespace).check('update').allowed()
    - name: byApache
      expression: >-
        authorizer.group('spark.apache.org').resource('sparkapplications').subresource('status')
        .namespace(request.namespace).check('update').allowed()
    - name: byKubeflow
      expression: >-
        authorizer.group('sparkoperator.k8s.io').resource('sparkapplications').subresource('status')
        .namespace(request.namespace).check('update').allowed()
    # The controllers of these kinds copy any tenant's template, and Usher queues none of them.
    - name: trusted
      expression: >-
        !variables.required || (variables.managed && 'kueue-usher.dev/quota' in variables.gates)
        || (!variables.owners.exists(owner,
        owner.kind in ['ReplicaSet', 'ReplicationController', 'DaemonSet', 'Job', 'SparkConnect'])
        && (variables.byClusterController || variables.byOwnersOperator
        || (variables.labels[?'spark-role'].orValue('') == 'driver' && (variables.byApache || variables.byKubeflow))))
    # Kueue appends its admission gate and then, if it is missing, its topology gate. One before them is Usher's.
    - name: keptGates
      expression: >-
        variables.gates.filter(name, name != 'kueue.x-k8s.io/admission' && (name != 'kueue.x-k8s.io/topology'
        || variables.gates.indexOf(name) < variables.gates.indexOf('kueue.x-k8s.io/admission')))
    - name: defaultedQueue
      expression: >-
        variables.labels[?'kueue.x-k8s.io/queue-name'].orValue('') == 'default'
        && !('kueue-usher.dev/queued-as' in variables.labels)
        && variables.labels[?'kueue-usher.dev/guarantee'].orValue('') != 'none'
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !(variables.ushers && variables.claimed && variables.trusted) ? [] :
          [JSONPatch{op: 'remove', path: '/metadata/labels/kueue.x-k8s.io~1managed'},
          JSONPatch{op: 'add', path: '/spec/schedulingGates', value: variables.keptGates.map(name, {'name': name})},
          JSONPatch{op: 'add', path: '/metadata/finalizers',
          value: object.metadata.?finalizers.orValue([]).filter(name, name != 'kueue.x-k8s.io/managed')}]
          + (variables.defaultedQueue ? [JSONPatch{op: 'remove', path: '/metadata/labels/kueue.x-k8s.io~1queue-name'}] : [])
          + ('kueue.x-k8s.io/role-hash' in variables.annotations
          ? [JSONPatch{op: 'remove', path: '/metadata/annotations/kueue.x-k8s.io~1role-hash'}] : [])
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
    - name: required
      expression: namespaceObject.metadata.?labels[?'kueue-usher.dev/queueing'].orValue('') == 'required'
    # Whoever may create pods in every namespace is not bound by this one's quota anyway. One that names no
    # owner may be applying a tenant's manifest.
    - name: byClusterController
      expression: size(variables.owners) > 0 && authorizer.group('').resource('pods').check('create').allowed()
    # The operator of a custom resource, which may be confined to some namespaces.
    - name: byOwnersOperator
      expression: >-
        size(variables.owners) > 0 && variables.owners[0].apiVersion.matches('[.].*/')
        && authorizer.group(variables.owners[0].apiVersion.split('/')[0])
        .resource(variables.owners[0].kind.lowerAscii() + 's').subresource('status')
        .namespace(request.namespace).check('update').allowed()
    - name: samePods
      expression: >-
        oldObject != null && object.spec.?replicas == oldObject.spec.?replicas
        && object.spec.template.spec == oldObject.spec.template.spec
        && oldObject.spec.template.metadata.?labels[?'kueue-usher.dev/managed'].orValue('') == 'true'
    - name: trusted
      expression: >-
        !variables.required || variables.samePods || variables.byClusterController || variables.byOwnersOperator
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
          variables.claimed && variables.trusted ? variables.paths.map(path, JSONPatch{op: 'remove', path: path}) : []
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-kueue-claims-apps
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-kueue-claims-apps
