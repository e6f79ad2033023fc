# Gates a new Spark pod that is to be queued. Each step does nothing if it has been done, since the policy
# runs once for each binding, and again after the webhooks.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: usher-spark-pods
  labels:
    app.kubernetes.io/part-of: usher
spec:
  # Where queueing is required, usher-required-pods refuses what this has missed.
  failurePolicy: Ignore
  reinvocationPolicy: IfNeeded
  paramKind: {apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue}
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}
    objectSelector:
      matchExpressions:
        - {key: spark-role, operator: In, values: [driver, executor]}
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
      expression: "variables.ownQueue != '' || params == null ? variables.ownQueue : 'default'"
    - name: guarantee
      expression: variables.labels[?'kueue-usher.dev/guarantee'].orValue('')
    # Kueue queues it with a group, or with its Deployment or StatefulSet.
    - name: kueues
      expression: >-
        'kueue.x-k8s.io/pod-group-name' in variables.labels || 'kueue.x-k8s.io/pod-group-name' in variables.annotations
        || ('kueue.x-k8s.io/pod-suspending-parent' in variables.annotations
        && object.metadata.?ownerReferences.orValue([]).exists(owner, owner.apiVersion == 'apps/v1'))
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
    # Runs from before the label have only the annotation.
    - name: ofQueuedJob
      expression: >-
        (variables.labels[?'kueue-usher.dev/managed'].orValue('') == 'true'
        || 'kueue.x-k8s.io/workload' in variables.annotations) && variables.installed
    # Kueue's webhook gives the default queue's label to a driver that the first run left alone.
    - name: leftToOperator
      expression: >-
        variables.byOperator && (variables.ofQueuedJob
        || (!variables.holdsPods && (variables.ownQueue == '' || 'kueue.x-k8s.io/managed' in variables.labels)))
    # With both labels on the namespace, no application is queued, so any that says so has forged it.
    - name: isJob
      expression: >-
        variables.labels['spark-role'] == 'driver' && variables.queue != '' && !variables.kueues
        && ('kueue-usher.dev/queued-as' in variables.labels || (variables.required && variables.holdsPods)
        || !variables.leftToOperator)
    - name: isExecutor
      expression: variables.labels['spark-role'] == 'executor' && !variables.kueues
    - name: hasGuarantee
      expression: variables.isExecutor && !(variables.guarantee in ['', 'none'])
    # A tenant's driver creates executors, so nothing else on one can show that its job has quota for it.
    - name: isAlone
      expression: variables.isExecutor && !variables.hasGuarantee && variables.queue != ''
    - name: newLabels
      expression: >-
        variables.isJob ? {'kueue-usher.dev/queued-as': 'driver', 'kueue.x-k8s.io/queue-name': string(variables.queue)}
        : variables.isAlone ? {'kueue-usher.dev/guarantee': 'none', 'kueue.x-k8s.io/queue-name': string(variables.queue)}
        : {}
    - name: gates
      expression: object.spec.?schedulingGates.orValue([]).map(gate, gate.name)
    # A gate cannot be added later, and a place may need Kueue's. Usher lifts it where it is not needed.
    - name: newGates
      expression: >-
        'kueue-usher.dev/quota' in variables.gates ? []
        : variables.hasGuarantee && !('kueue.x-k8s.io/topology' in variables.gates)
        ? ['kueue-usher.dev/quota', 'kueue.x-k8s.io/topology'] : ['kueue-usher.dev/quota']
    # Spark's container has the pod's role as its first argument. The image's entry point hands a driver's
    # other arguments to spark-submit.
    - name: spark
      expression: >-
        object.spec.containers.map(each,
        size(each.?args.orValue([])) > 0 && each.args[0] == variables.labels['spark-role']).indexOf(true)
    - name: container
      expression: "'/spec/containers/' + string(variables.spark)"
    - name: env
      expression: object.spec.containers[variables.spark].?env.orValue([]).map(entry, entry.name)
    # A pod's arguments cannot change later, so these are placeholders for the settings that a start adds.
    - name: numbers
      expression: "['1', '2', '3', '4', '5', '6', '7', '8', '9', '10', '11', '12', '13', '14', '15', '16']"
    # The kubelet reads these fields when it starts the container, so after Usher has set them.
    - name: newEnv
      expression: >-
        ([['USHER_GUARANTEE', "metadata.annotations['kueue.x-k8s.io/workload']"],
        ['USHER_OWNER', "metadata.labels['kueue-usher.dev/owner']"]]
        + variables.numbers.map(number,
        ['USHER_SETTING_' + number, "metadata.annotations['kueue-usher.dev/spark-setting-" + number + "']"]))
        .filter(pair, !(pair[0] in variables.env))
    # Each goes in right after `driver`, so they end up in the opposite order.
    - name: newSettings
      expression: >-
        (variables.numbers.map(number, '$(USHER_SETTING_' + number + ')')
        + ['spark.kubernetes.executor.label.kueue-usher.dev/owner=$(USHER_OWNER)',
        'spark.kubernetes.executor.label.kueue-usher.dev/guarantee=$(USHER_GUARANTEE)',
        'spark.kubernetes.executor.label.kueue-usher.dev/managed=true'])
        .filter(setting, !(setting in object.spec.containers[variables.spark].args))
    # An executor takes its JVM's properties as defaults for the settings that its driver lacks. So with
    # these it decommissions on SIGTERM, unless the session's owner has chosen otherwise.
    - name: newOptions
      expression: >-
        [['SPARK_JAVA_OPT_901', '-Dspark.decommission.enabled=true'],
        ['SPARK_JAVA_OPT_902', '-Dspark.storage.decommission.enabled=true'],
        ['SPARK_JAVA_OPT_903', '-Dspark.storage.decommission.shuffleBlocks.enabled=true'],
        ['SPARK_JAVA_OPT_904', '-Dspark.storage.decommission.rddBlocks.enabled=true'],
        ['SPARK_JAVA_OPT_905', '-Dspark.storage.decommission.replicationReattemptInterval=1s'],
        ['SPARK_JAVA_OPT_906', '-Dspark.executor.decommission.signal=TERM']]
        .filter(pair, !(pair[0] in variables.env))
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !(variables.isJob || variables.hasGuarantee || variables.isAlone) ? [] :
          [JSONPatch{op: 'add', path: '/metadata/labels/kueue-usher.dev~1managed', value: 'true'}]
          + variables.newLabels.map(key,
          JSONPatch{op: 'add', path: '/metadata/labels/' + jsonpatch.escapeKey(key), value: variables.newLabels[key]})
          + (size(variables.gates) > 0 ? [] : [JSONPatch{op: 'add', path: '/spec/schedulingGates', value: []}])
          + variables.newGates.map(name, JSONPatch{op: 'add', path: '/spec/schedulingGates/-', value: {'name': name}})
    # spark-submit needs a `key=value` in each placeholder, even in one that no start fills in.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.isJob || variables.spark < 0 ? [] :
          (size(variables.annotations) > 0 ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}])
          + variables.numbers.map(number, JSONPatch{op: 'add',
          path: '/metadata/annotations/kueue-usher.dev~1spark-setting-' + number, value: 'spark.usher.unused=true'})
          + (size(variables.env) > 0 ? [] : [JSONPatch{op: 'add', path: variables.container + '/env', value: []}])
          + variables.newEnv.map(pair, JSONPatch{op: 'add', path: variables.container + '/env/-',
          value: {'name': dyn(pair[0]), 'valueFrom': dyn({'fieldRef': {'fieldPath': pair[1]}})}})
          + variables.newSettings.map(setting, setting + ' --conf').join(' ').split(' ')
          .filter(word, word != '').map(word, JSONPatch{op: 'add', path: variables.container + '/args/1', value: word})
    # A preStop hook shows that the session has set up decommissioning for itself.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          !variables.isAlone || variables.spark < 0
          || object.spec.containers[variables.spark].?lifecycle.?preStop.hasValue() ? [] :
          (size(variables.env) > 0 ? [] : [JSONPatch{op: 'add', path: variables.container + '/env', value: []}])
          + variables.newOptions.map(pair,
          JSONPatch{op: 'add', path: variables.container + '/env/-', value: {'name': pair[0], 'value': pair[1]}})
---
# Without a paramRef, `params` is null: this one is for pods that name their queue.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-spark-pods
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-spark-pods
---
# This one acts only in a namespace that has the LocalQueue.
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-spark-pods-default-queue
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-spark-pods
  paramRef: {name: default, parameterNotFoundAction: Allow}
