# Lets a manifest that sets the suspend field be applied again while its job runs. A kind adds its
# resourceRules, the first mutation, and the variables held, wasHeld and finished.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: usher-reapply
  labels:
    app.kubernetes.io/part-of: usher
spec:
  # The validating policy refuses a suspension that this failed to undo.
  failurePolicy: Ignore
  reinvocationPolicy: Never
  matchConstraints:
    # The default, stated so that a second apply changes nothing. The binding narrows it.
    namespaceSelector: {}
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
    matchPolicy: Exact
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
    - name: queued
      expression: oldObject.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue('') != ''
  variables:
    - name: byUsher
      expression: request.userInfo.username == 'system:serviceaccount:usher-system:usher'
    - name: manager
      expression: dyn(request).?options.?fieldManager.orValue('')
    - name: entries
      expression: dyn(object.metadata).?managedFields.orValue([])
    # A patch or an edit means what it says. So does a changed manifest, which only a client-side apply shows.
    - name: reapplied
      expression: >-
        !variables.byUsher && !variables.wasHeld && !variables.finished
        && (variables.manager == 'kubectl-client-side-apply'
        ? object.metadata.?annotations == oldObject.metadata.?annotations
        : variables.entries.exists(entry,
        entry.?operation.orValue('') == 'Apply' && entry.?manager.orValue('') == variables.manager))
    # A server-side apply reports a conflict before any policy runs, so after a start nobody may own the field.
    - name: starts
      expression: variables.byUsher && variables.wasHeld && !variables.held
  mutations:
    # An apply that now changes nothing else must not change the job's version, on which an operator may rely.
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.reapplied && dyn(object).?spec == dyn(oldObject).?spec
          && ['labels', 'annotations', 'finalizers', 'ownerReferences'].all(field,
          dyn(object.metadata)[?field] == dyn(oldObject.metadata)[?field])
          ? [JSONPatch{op: 'add', path: '/metadata/managedFields', value: dyn(oldObject.metadata).managedFields}] : []
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-reapply
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-reapply
