# Where queueing is required, a Spark pod is created with Usher's gate or not at all. Labels alone prove
# nothing, since anyone can copy them, but usher-pods lets only Usher ungate a pod that has them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-required-pods
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kueue-usher.dev/queueing: required
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    objectSelector:
      matchExpressions:
        - {key: spark-role, operator: In, values: [driver, executor]}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        # A write of the status can change labels too.
        resources: [pods, pods/status]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
    - name: takes-a-role
      expression: >-
        object.metadata.?labels[?'spark-role'].orValue('') in ['driver', 'executor']
        && (oldObject == null || oldObject.metadata.?labels[?'spark-role'] != object.metadata.?labels[?'spark-role'])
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
      expression: >-
        variables.managed && object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'kueue-usher.dev/quota')
        && (variables.role == 'driver'
        ? variables.hasQueue && variables.labels[?'kueue-usher.dev/queued-as'].orValue('') == 'driver'
        : variables.guarantee != '' && (variables.guarantee != 'none' || variables.hasQueue))
    - name: holdsPods
      expression: namespaceObject.metadata.?labels[?'kueue-usher.dev/hold'].orValue('') == 'pods'
    - name: group
      expression: "'sparkoperator.k8s.io/app-name' in variables.labels ? 'sparkoperator.k8s.io' : 'spark.apache.org'"
    # An operator also makes pods for other kinds, such as SparkConnect, with any labels that their owners wrote.
    - name: byOperator
      expression: >-
        ['spark.operator/spark-app-name', 'sparkoperator.k8s.io/app-name'].exists(key, key in variables.labels)
        && object.metadata.?ownerReferences.orValue([]).all(owner, owner.kind == 'SparkApplication')
        && authorizer.group(variables.group).resource('sparkapplications').subresource('status')
        .namespace(request.namespace).check('update').allowed()
    # Only a kind's component gives Usher this right in every namespace.
    - name: installed
      expression: >-
        authorizer.serviceAccount('usher-system', 'usher').group(variables.group).resource('sparkapplications')
        .subresource('finalizers').check('update').allowed()
    # An operator runs only applications that Usher has started, unless the namespace holds pods instead.
    - name: ofStartedApplication
      expression: >-
        variables.role == 'driver' && variables.managed && !variables.holdsPods
        && variables.byOperator && variables.installed
    - name: remedy
      expression: >-
        variables.managed || object.metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue()
        ? 'It has the marks of a queued job, but would not wait for quota. Submit the job again, without'
        + ' labels or annotations copied from another pod. A job that started before queueing was required'
        + ' needs that too.'
        : variables.hasQueue
        ? 'It names a queue, but Usher has not queued it. Submit it as a SparkApplication with that label,'
        + ' or have an administrator run usher doctor: queueing pods needs usher install --spark-submit.'
        : 'Name a LocalQueue, with --conf spark.kubernetes.' + variables.role
        + '.label.kueue.x-k8s.io/queue-name=NAME or the same label on its SparkApplication.'
  validations:
    - expression: oldObject == null
      reason: Forbidden
      messageExpression: >-
        'Namespace ' + request.namespace + ' requires queueing, so a pod that exists cannot become a Spark '
        + variables.role + '. Create a new pod with the labels spark-role and kueue.x-k8s.io/queue-name.'
    - expression: oldObject != null || variables.queued || variables.ofStartedApplication
      reason: Forbidden
      messageExpression: >-
        'Namespace ' + request.namespace + ' requires queueing, and this Spark ' + variables.role
        + ' is not queued. ' + variables.remedy
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-required-pods
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-required-pods
  validationActions: [Deny]
