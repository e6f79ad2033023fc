# All kinds share one ConfigMap, and `kubectl apply` removes the keys that its input lacks.
# These have no part-of label, which would make the chosen-namespaces overlay move the binding.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-keep-kinds
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: usher-system
    objectSelector: {}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        resourceNames: [usher-kinds]
        operations: [UPDATE]
        scope: Namespaced
  matchConditions:
    - name: not-deliberate
      # `usher install` drops a kind only after it has looked for its jobs.
      expression: >-
        !(dyn(request).?options.?fieldManager.orValue('') in ['kubectl-patch', 'kubectl-edit', 'usher-install'])
  variables:
    - name: dropped
      expression: oldObject.?data.orValue({}).filter(key, !(key in object.?data.orValue({})))
  validations:
    - expression: size(variables.dropped) == 0
      reason: Forbidden
      messageExpression: >-
        'This would drop ' + variables.dropped.join(', ') + ', whose jobs would then never start.'
        + ' Give every description to usher kind manifests, and apply again.'
        + ' To drop one on purpose, use kubectl patch or kubectl edit.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-keep-kinds
spec:
  policyName: usher-keep-kinds
  validationActions: [Deny]
