# A FlinkDeployment in application mode. README.md explains it.
resource: {group: flink.apache.org, version: v1beta1, kind: FlinkDeployment, plural: flinkdeployments}

hold:
  path: spec.job.state
  held: suspended
  released: running
  effect: stops
  # Writing spec.job would turn a session cluster into an application.
  applies: has(object.spec.job)

variables:
  conf: flatten(object.spec.?flinkConfiguration.orValue({}))
  enabled: variables.conf.filter(key, variables.conf[key].trim().lowerAscii() == 'true')
  slots: int(variables.conf[?'taskmanager.numberOfTaskSlots'].orValue('1').trim())
  # Only a native TaskManager is sized from it.
  nativeCores: >-
    object.spec.?mode.orValue('native') == 'native'
    ? variables.conf[?'taskmanager.cpu.cores'].orValue('') : ''
  # What each role states. `resources` wins over the older `resource`, and both over flinkConfiguration.
  stated: >-
    ['jobManager', 'taskManager'].map(field,
      cel.bind(role, field.lowerAscii(),
      cel.bind(limits, object.spec[?field].?resources.?limits.orValue({}),
      cel.bind(requests, object.spec[?field].?resources.?requests.orValue({}),
      cel.bind(old, size(limits) + size(requests) > 0 ? {} : object.spec[?field].?resource.orValue({}),
      {
        'cpu': string(optional.ofNonZeroValue(role == 'taskmanager' ? dyn(variables.nativeCores) : dyn(''))
          .or(requests.?cpu).or(limits.?cpu).or(old.?cpu)
          .or(variables.conf[?('kubernetes.' + role + '.cpu.amount')])
          .or(variables.conf[?('kubernetes.' + role + '.cpu')])
          .orValue(role == 'jobmanager' ? 1 : variables.slots)),
        'memory': string(requests.?memory.or(limits.?memory).or(old.?memory)
          .or(variables.conf[?(role + '.memory.process.size')]).orValue('')).replace(' ', '').upperAscii(),
        'factors': ['cpu', 'memory'].map(name, name in requests && name in limits
          ? amount(string(limits[name])) / amount(string(requests[name]))
          : double(variables.conf[?('kubernetes.' + role + '.' + name + '.limit-factor')].orValue('1'))),
        'requests': requests,
        'limits': limits,
        'storage': old.?ephemeralStorage
          .optMap(storage, {'ephemeral-storage': storage}).orValue({})
      })))))
  # To Flink, the unit after a whole number is binary, so 2048m is 2048Mi. The rest are Kubernetes quantities.
  mebibytes: >-
    variables.stated.map(role,
      cel.bind(short, role.memory.replace('IBIBYTES', '').replace('EBIBYTES', '').replace('BYTES', '').replace('B', ''),
        math.floor(amount(short.matches('^[0-9]+[KMGT]$') ? short + 'i' : short.replace('I', 'i')) / 1048576.0)))
  requests: >-
    [0, 1].map(n, merge(merge(variables.stated[n].requests, variables.stated[n].storage), {
      'cpu': variables.stated[n].cpu,
      'memory': string(int(variables.mebibytes[n])) + 'Mi'}))
  limits: >-
    [0, 1].map(n, merge(merge(variables.stated[n].limits, variables.stated[n].storage), {
      'cpu': string(int(math.round(1000.0 * amount(variables.stated[n].cpu) * variables.stated[n].factors[0]))) + 'm',
      'memory': string(int(variables.mebibytes[n] * variables.stated[n].factors[1])) + 'Mi'}))

refuse:
  - when: "!has(object.spec.job)"
    message: It is a session cluster, which cannot be suspended.
    remedy: Give it a spec.job, or remove its queue label.
  - when: >-
      [['enabled', 'false'], ['scaling.enabled', 'true']].all(switch,
        variables.conf[?('job.autoscaler.' + switch[0])]
          .or(variables.conf[?('kubernetes.operator.job.autoscaler.' + switch[0])])
          .orValue(switch[1]).trim().lowerAscii() != 'false')
    message: The autoscaler would add TaskManagers outside its quota.
    remedy: >-
      Set job.autoscaler.enabled to false, or job.autoscaler.scaling.enabled to false to keep its advice.
  - when: "'kubernetes.operator.deployment.rollback.enabled' in variables.enabled"
    message: A rollback would run an earlier spec, which its quota was not reserved for.
    remedy: Set kubernetes.operator.deployment.rollback.enabled to false.
  - when: >-
      'kubernetes.operator.job.restart.failed' in variables.enabled
      && !('kubernetes.operator.job.restart.failed' in object.spec.flinkConfiguration)
    message: Usher cannot follow kubernetes.operator.job.restart.failed when it is nested.
    remedy: Write it as one key.
  - when: "'pipeline.jobvertex-parallelism-overrides' in variables.conf"
    message: >-
      With pipeline.jobvertex-parallelism-overrides, the number of TaskManagers depends on the job graph.
    remedy: Remove it, and set spec.job.parallelism.
  - when: >-
      variables.conf.exists(key, key.matches(
        '^kubernetes[.](pod-template-file|jobmanager[.]replicas|(job|task)manager[.]node-selector)|^external-resources'))
    message: >-
      flinkConfiguration sets a pod template file, a node selector, external resources or JobManager replicas,
      which Usher does not read there.
    remedy: Use podTemplate, resources and replicas in spec.jobManager and spec.taskManager.
  - when: >-
      variables.slots < 1
      || object.spec.?taskManager.?replicas.or(object.spec.job.?parallelism).orValue(0) < 1
    message: It has no TaskManagers to count.
    remedy: >-
      Set spec.taskManager.replicas or spec.job.parallelism, and any taskmanager.numberOfTaskSlots, to 1 or
      more.
  - when: variables.stated.exists(role, role.memory == '')
    message: The memory of its pods is not stated.
    remedy: Set resources.requests.memory in both spec.jobManager and spec.taskManager.

podSets:
  - name: jobmanager
    count: math.greatest(object.spec.?jobManager.?replicas.orValue(1), 1)
    template: spec.jobManager.podTemplate
    base: &common
      template: spec.podTemplate
      listsByName: "'kubernetes.operator.pod-template.merge-arrays-by-name' in variables.enabled"
    container:
      name: flink-main-container
      requests: variables.requests[0]
      limits: variables.limits[0]
  - name: taskmanager
    count: >-
      object.spec.?taskManager.?replicas.hasValue()
      ? object.spec.taskManager.replicas
      : (object.spec.job.parallelism + variables.slots - 1) / variables.slots
    template: spec.taskManager.podTemplate
    base: *common
    container:
      name: flink-main-container
      requests: variables.requests[1]
      limits: variables.limits[1]

onStart:
  # The operator keeps the JobManager of a job that ended, or was stopped with a savepoint, for a day by
  # default. A job's own value stays if it is short: under 10 minutes, or 1000 seconds.
  - path: spec.flinkConfiguration
    entries: >-
      variables.conf[?'kubernetes.operator.jm-deployment.shutdown-ttl'].orValue('').trim().lowerAscii()
        .matches('^([0-9] *(m|mins?|minutes?)|[0-9]{1,3} *(s|secs?|seconds?)|[0-9]{1,6} *(ms)?)$')
      ? {} : {'kubernetes.operator.jm-deployment.shutdown-ttl': '1 min'}
  # As one key, where status.succeeded can find it.
  - path: spec.flinkConfiguration
    entries: >-
      'kubernetes.operator.cluster.health-check.enabled' in variables.enabled
      && !('kubernetes.operator.cluster.health-check.enabled' in object.spec.flinkConfiguration)
      ? {'kubernetes.operator.cluster.health-check.enabled': 'true'} : {}

pods:
  label: app
  also:
    type: [flink-native-kubernetes, flink-standalone-kubernetes]

status:
  active: >-
    object.?status.?reconciliationStatus.?lastReconciledSpec.hasValue()
    && object.status.?lifecycleState.orValue('') != 'SUSPENDED'
  # A job is RUNNING while it still waits for slots, and a batch job lets idle TaskManagers go.
  ready: >-
    ['jobmanager', 'taskmanager'].all(role,
      pods.exists(pod, pod.ready && pod.labels[?'component'].orValue('') == role))
  # A suspend reports FINISHED too, and that stays until the operator has seen the resume. So an end counts
  # only under a released spec that the operator has seen. A re-applied manifest suspends even a job that
  # has ended, which erases its outcome: from then on, Usher's mark says that it has ended.
  # To restart an unhealthy job, the operator drops its health record and deletes its JobManager, which
  # reports FINISHED as well.
  succeeded: >-
    object.?status.?jobStatus.?state.orValue('') == 'FINISHED'
    && (object.metadata.?labels[?'kueue-usher.dev/state'].orValue('') == 'Finished'
      || object.spec.?job.?state.orValue('') != 'suspended'
        && object.status.?observedGeneration.orValue(0) == object.metadata.generation
        && object.status.?lifecycleState.orValue('') in ['DEPLOYED', 'STABLE']
        && !(object.status.?jobManagerDeploymentStatus.orValue('') == 'MISSING'
          && !object.status.?clusterInfo[?'ClusterHealthInfo'].hasValue()
          && object.metadata.?labels[?'kueue-usher.dev/state'].orValue('') != 'Stopping'
          && string(object.spec.?flinkConfiguration[?'kubernetes.operator.cluster.health-check.enabled']
            .orValue('')).trim().lowerAscii() == 'true'))
  # FAILED is also said of a spec that never ran because it is invalid, and of a job about to be restarted.
  failed: >-
    object.metadata.?labels[?'kueue-usher.dev/state'].orValue('') == 'Finished'
      && (object.?status.?jobStatus.?state.orValue('') == 'FAILED'
        || object.?status.?lifecycleState.orValue('') == 'FAILED')
    || object.?status.?lifecycleState.orValue('') == 'FAILED'
      && object.status.?reconciliationStatus.?lastReconciledSpec.hasValue()
      && object.spec.?job.?state.orValue('') != 'suspended'
      && object.status.?observedGeneration.orValue(0) == object.metadata.generation
      && !(object.status.?jobStatus.?state.orValue('') == 'FAILED'
        && string(object.spec.?flinkConfiguration[?'kubernetes.operator.job.restart.failed'].orValue(''))
          .trim().lowerAscii() == 'true')
