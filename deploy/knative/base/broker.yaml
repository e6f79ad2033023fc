# Of the cluster's default class. It need not be durable or ordered: the sweep repairs lost events.
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: usher
  namespace: usher-system
  annotations:
    # An in-memory channel otherwise answers a source only after the last retry, and a watch
    # sends one event at a time, so one job's retries would hold up every other job's events.
    messaging.knative.dev/async-handler: "true"
spec:
  # Redelivery is also how Usher looks again while pods terminate. Linear pauses cover three
  # minutes and stay under 20 s; doubling ones would leave freed quota unused for up to 100 s.
  # A Trigger's own `delivery` would replace all of this.
  delivery:
    retry: 20
    backoffPolicy: linear
    backoffDelay: PT1S
    timeout: PT100S
---
# Only one. The Broker sends its filter each event once for every Trigger, and holds each copy until
# it is answered, so in a burst every further Trigger costs time and memory.
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: usher
  namespace: usher-system
spec:
  broker: usher
  filters:
    - any:
        - prefix:
            type: dev.knative.apiserver.
        - exact:
            type: dev.knative.sources.ping
        # A sweep or a fan-out that runs out of time replies with this event, for the rest.
        - exact:
            type: dev.kueue-usher.continue
  subscriber:
    ref:
      apiVersion: serving.knative.dev/v1
      kind: Service
      name: usher
---
# This policy keeps the Broker's events from other namespaces. Knative's dispatcher routes by the address in
# a channel's status, which whoever has `edit` in the channel's namespace may write.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-channel
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [usher-system]}
    objectSelector: {}
    resourceRules:
      - apiGroups: [messaging.knative.dev]
        apiVersions: ["*"]
        resources: [inmemorychannels/status]
        operations: [UPDATE]
        scope: Namespaced
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
  validations:
    - expression: "!object.?status.?address.?url.orValue('').contains('.usher-system.svc')"
      reason: Forbidden
      message: >-
        This channel's status.address is in usher-system, so it would receive Usher's events.
        Leave the status to Knative.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-channel
spec:
  policyName: usher-channel
  validationActions: [Deny]
