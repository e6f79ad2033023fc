# What keeps a running job's pods under its quota. In every policy, `not-exempt` comes first and reads the
# same, since overlays replace it by its position.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-pods
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    # No expression runs for any other pod.
    objectSelector:
      matchLabels:
        kueue-usher.dev/managed: "true"
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        # A write of the status can change labels too.
        resources: [pods, pods/status, pods/resize]
        operations: [UPDATE]
        scope: Namespaced
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
    - name: not-usher
      expression: request.userInfo.username != 'system:serviceaccount:usher-system:usher'
    # The selector also matches a pod that is only now given the label.
    - name: was-managed
      expression: oldObject.metadata.?labels[?'kueue-usher.dev/managed'].orValue('') == 'true'
  variables:
    - name: labels
      expression: object.metadata.?labels.orValue({})
    - name: changed
      expression: >-
        variables.labels == oldObject.metadata.labels ? []
        : (variables.labels.filter(key, variables.labels[?key] != oldObject.metadata.labels[?key])
        + oldObject.metadata.labels.filter(key, !(key in variables.labels)))
    - name: ushers
      expression: >-
        variables.changed.filter(key, key in ['kueue-usher.dev/managed', 'kueue-usher.dev/guarantee',
        'kueue-usher.dev/fence', 'kueue-usher.dev/format', 'kueue-usher.dev/queued-as', 'kueue-usher.dev/owner',
        'kueue-usher.dev/ungated-for'])
    - name: ushersAnnotations
      expression: >-
        ['kueue.x-k8s.io/workload', 'kueue-usher.dev/workload-uid'].filter(key,
        object.metadata.?annotations[?key] != oldObject.metadata.?annotations[?key])
    - name: wasGated
      expression: oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'kueue-usher.dev/quota')
    # A driver that is a job, or an elastic executor.
    - name: chargedAsPod
      expression: >-
        ['kueue-usher.dev/queued-as', 'kueue-usher.dev/guarantee'].exists(key, key in oldObject.metadata.labels)
    - name: inClientMode
      expression: oldObject.metadata.labels[?'kueue-usher.dev/guarantee'].orValue('') == 'none'
    - name: namesItsQueue
      expression: "'kueue-usher.dev/queued-as' in oldObject.metadata.labels || variables.inClientMode"
    # The requests before and after, of the whole pod and of each container.
    - name: requests
      expression: >-
        [[dyn(oldObject.spec), dyn(object.spec)].map(spec, spec.?resources.?requests.orValue({}))]
        + (dyn(oldObject.spec.containers) + dyn(oldObject.spec).?initContainers.orValue([])).map(old,
        ([old] + (dyn(object.spec.containers) + dyn(object.spec).?initContainers.orValue([]))
        .filter(new, new.name == old.name)).map(each, each.?resources.?requests.orValue({})))
  # A component adds one for the labels by which its jobs' pods are found.
  validations:
    - expression: >-
        !variables.wasGated
        || object.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'kueue-usher.dev/quota')
      reason: Forbidden
      message: >-
        Only Usher removes the scheduling gate kueue-usher.dev/quota, once the pod has quota.
        Run usher explain on its job to see what it waits for.
    - expression: size(variables.ushers) == 0
      reason: Forbidden
      messageExpression: >-
        'Only Usher changes the label ' + variables.ushers[0] + ', which ties the pod to its quota.'
        + ' Leave it as it is, or delete the pod.'
    - expression: size(variables.ushersAnnotations) == 0
      reason: Forbidden
      messageExpression: >-
        'Only Usher changes the annotation ' + variables.ushersAnnotations[0] + ', which ties the pod to its quota.'
        + ' Leave it as it is, or delete the pod.'
    # Without a queue, nothing would ever ungate it.
    - expression: >-
        !variables.namesItsQueue || !('kueue.x-k8s.io/queue-name' in variables.changed)
        || (variables.wasGated && variables.labels[?'kueue.x-k8s.io/queue-name'].orValue('') != '')
      reason: Forbidden
      message: >-
        This pod is queued by its label kueue.x-k8s.io/queue-name. That can name another queue while the pod
        waits, and cannot be removed. To use another queue after that, delete the pod and submit the job again.
    - expression: "!variables.chargedAsPod || !('spark-role' in variables.changed)"
      reason: Forbidden
      message: Usher finds a job's pods by the label spark-role, so it cannot change. Leave it as it is, or delete the pod.
    # An executor that left its session would not be found when its block is evicted.
    - expression: "!variables.inClientMode || !('spark-app-selector' in variables.changed)"
      reason: Forbidden
      message: >-
        Usher finds a session's executors by the label spark-app-selector, so it cannot change.
        Leave it as it is, or delete the pod.
    # The API server has by now turned a limit with no request into a request.
    - expression: >-
        request.?subResource.orValue('') != 'resize'
        || variables.requests.all(pair, pair[1].all(name,
        !quantity(pair[1][name]).isGreaterThan(quantity(pair[0][?name].orValue('0')))))
      reason: Forbidden
      message: >-
        This pod is charged for its present requests, so it cannot grow in place.
        Ask for larger pods in its job.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-pods
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-pods
  validationActions: [Deny]
---
# Keeps a block of extra executors until its pods are gone. A finalizer would cost each block another write.
# It refuses the garbage collector too, which comes when the job's Workload goes, while extras may still run.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-extras
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    objectSelector:
      matchLabels:
        kueue-usher.dev/managed: "true"
    resourceRules:
      - apiGroups: [kueue.x-k8s.io]
        apiVersions: ["*"]
        resources: [workloads]
        operations: [UPDATE, DELETE]
        scope: Namespaced
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
    - name: not-usher
      expression: request.userInfo.username != 'system:serviceaccount:usher-system:usher'
  variables:
    - name: conditions
      expression: oldObject.?status.?conditions.orValue([]).filter(c, c.status == 'True').map(c, c.type)
    # The namespace controller has no one name, so it is known by the state of the namespace.
    - name: guarded
      expression: >-
        'QuotaReserved' in variables.conditions && !('Finished' in variables.conditions)
        && !has(namespaceObject.metadata.deletionTimestamp)
  validations:
    # Kueue finishes a Workload that loses its owner. So if a deletion that orphans its job's pods has got past
    # the other policies, the garbage collector has to wait until those pods are gone.
    - expression: >-
        !variables.guarded || request.operation != 'UPDATE'
        || has(object.metadata.ownerReferences) || !has(oldObject.metadata.ownerReferences)
      reason: Forbidden
      message: This Workload holds quota, so it keeps its owner until Usher has given that back.
    - expression: >-
        !variables.guarded || !('kueue-usher.dev/guarantee' in oldObject.metadata.?labels.orValue({}))
        || (request.operation == 'UPDATE'
        && ['kueue-usher.dev/managed', 'kueue-usher.dev/guarantee', 'spark-app-selector'].all(key,
        object.metadata.?labels[?key] == oldObject.metadata.?labels[?key]))
      reason: Forbidden
      messageExpression: >-
        'This Workload holds the quota of a block of extra executors, so only Usher deletes or relabels it.'
        + ' To evict them, run kubectl patch workload -n ' + request.namespace + ' ' + oldObject.metadata.name
        + ' --type merge -p \'{"spec":{"active":false}}\'. Usher then deletes their pods, and the Workload after them.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-extras
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-extras
  validationActions: [Deny]
---
# Kueue finishes a Workload that loses its owner, so a pod that owns one may not orphan it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-charged-pods
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    objectSelector:
      matchLabels:
        kueue-usher.dev/managed: "true"
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        # A write of the status can change finalizers too.
        resources: [pods, pods/status]
        operations: [CREATE, UPDATE, DELETE]
        scope: Namespaced
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
    - name: charged-as-pod
      expression: >-
        [object == null ? oldObject : object].exists(pod,
        ['kueue-usher.dev/queued-as', 'kueue-usher.dev/guarantee'].exists(key, pod.metadata.?labels[?key].hasValue()))
  variables:
    # A deletion that names no policy follows the finalizer.
    - name: orphans
      expression: >-
        request.operation == 'DELETE'
        ? dyn(request).?options.?orphanDependents.orValue(dyn(request).?options.?propagationPolicy.orValue(
        'orphan' in oldObject.metadata.?finalizers.orValue([]) ? 'Orphan' : '') == 'Orphan')
        : 'orphan' in object.metadata.?finalizers.orValue([])
        && (oldObject == null || !('orphan' in oldObject.metadata.?finalizers.orValue([])))
    - name: idle
      expression: >-
        oldObject.?status.?phase.orValue('') in ['Succeeded', 'Failed']
        || oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'kueue-usher.dev/quota')
  validations:
    - expression: "!variables.orphans || (request.operation == 'DELETE' && variables.idle)"
      reason: Forbidden
      message: >-
        Orphaning would free this pod's quota while it, or its executors, still run.
        Delete it with --cascade=background, and do not give it the finalizer orphan.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-charged-pods
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-charged-pods
  validationActions: [Deny]
---
# An eviction deletes a pod without passing the policy above. It does not show the pod's labels.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-evictions
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods/eviction]
        operations: [CREATE]
        scope: Namespaced
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
  validations:
    - expression: >-
        !dyn(object).?deleteOptions.?orphanDependents.orValue(false)
        && dyn(object).?deleteOptions.?propagationPolicy.orValue('') != 'Orphan'
      reason: Forbidden
      message: >-
        Orphaning could free a queued pod's quota while it still runs.
        Evict it with no propagationPolicy or orphanDependents.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-evictions
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-evictions
  validationActions: [Deny]
---
# Keeps a job's owner from lowering its record of usage, even after taking the job out of its queue.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-usage
  labels:
    app.kubernetes.io/part-of: usher
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector: {}
    # A job can be of any kind. No expression runs for an object without this label.
    objectSelector:
      matchExpressions:
        - {key: kueue-usher.dev/usage, operator: Exists}
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        # A write of a pod's status can change its labels and annotations too.
        resources: ["*", pods/status]
        operations: [UPDATE]
        scope: Namespaced
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
    - name: not-usher
      expression: request.userInfo.username != 'system:serviceaccount:usher-system:usher'
    # A copy of a job, or a pod that has its labels, has another UID.
    - name: own-record
      expression: >-
        [dyn(object), dyn(oldObject)].exists(each,
        each.metadata.?labels[?'kueue-usher.dev/usage'].orValue('') == dyn(oldObject).metadata.uid)
  validations:
    - expression: >-
        ['labels', 'annotations'].all(field, dyn(object.metadata)[?field][?'kueue-usher.dev/usage']
        == dyn(oldObject.metadata)[?field][?'kueue-usher.dev/usage'])
      reason: Forbidden
      message: >-
        Only Usher changes the label and the annotation kueue-usher.dev/usage, which record the quota that
        this job has held. Use kubectl apply, patch or edit, and leave both as they are.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-usage
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-usage
  validationActions: [Deny]
