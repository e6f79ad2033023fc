# Lets users leave the suspend field out. A kind adds its resourceRules and the mutation.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: usher-suspend
  labels:
    app.kubernetes.io/part-of: usher
spec:
  # It sees jobs without a queue too, and must not refuse those. The validating policy refuses a queued
  # job that this failed to suspend.
  failurePolicy: Ignore
  # A later policy or webhook may add the queue label. Only a policy that matched is invoked again, so the
  # mutation tests the label, and no condition or selector does.
  reinvocationPolicy: IfNeeded
  matchConstraints:
    # The defaults, stated so that a second apply changes nothing. The binding narrows them.
    namespaceSelector: {}
    objectSelector: {}
    matchPolicy: Exact
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: usher-suspend
  labels:
    app.kubernetes.io/part-of: usher
spec:
  policyName: usher-suspend
