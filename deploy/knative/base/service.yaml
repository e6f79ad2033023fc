apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: usher
  namespace: usher-system
  labels:
    networking.knative.dev/visibility: cluster-local
    kueue-usher.dev/format: "3"
spec:
  template:
    metadata:
      annotations:
        # At zero, a cluster that jobs have filled has no room for the pod that would let them end.
        autoscaling.knative.dev/min-scale: "1"
        # Replicas share no lock and no cache, so each further one costs requests and lost races.
        autoscaling.knative.dev/max-scale: "2"
    spec:
      serviceAccountName: usher
      # The image's THREADS. More would queue inside the pod, where no other pod can take them.
      containerConcurrency: 8
      # A request takes up to about 30 s. This is also a stopping pod's grace period, which must
      # outlast Knative's 30 s drain and then the last request.
      timeoutSeconds: 90
      enableServiceLinks: false
      volumes:
        # `usher kind manifests` prints it. Until then, the folder is empty.
        - name: kinds
          configMap:
            name: usher-kinds
            optional: true
      containers:
        - name: usher
          # Knative looks up no registry for dev.local. `make deploy` or an overlay names yours.
          image: dev.local/kueue-usher:dev
          env:
            - name: FUNCTION_TARGET
              value: on_event
            - name: USHER_KINDS_DIR
              value: /etc/usher/kinds
            # Any pod can reach this Service and the Broker, so events must have a source's token.
            - name: USHER_SOURCE_TOKENS
              value: "true"
          volumeMounts:
            - name: kinds
              mountPath: /etc/usher/kinds
              readOnly: true
          envFrom:
            - configMapRef:
                name: usher-settings
          # docs/performance.md has the measurements behind these.
          resources:
            requests:
              cpu: 500m
              memory: 160Mi
            limits:
              memory: 512Mi
          # On the container, since Knative refuses a pod's securityContext by default.
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            # The image keeps its scratch files in /dev/shm, so it needs no writable volume.
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
---
# This policy refuses the manifests of an earlier release, whose functions would misread what this one stores.
# It also stops an `usher install` from before the label, which tries its writes as a dry run first.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: usher-format
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: usher-system
    objectSelector:
      matchExpressions:
        - {key: kueue-usher.dev/format, operator: Exists}
    resourceRules:
      - apiGroups: ["", apps, serving.knative.dev]
        apiVersions: [v1]
        resources: [serviceaccounts, deployments, services]
        resourceNames: [usher]
        operations: [UPDATE]
        scope: Namespaced
  matchConditions:
    - name: not-exempt
      expression: >-
        request.userInfo.username != 'system:serviceaccount:kueue-system:kueue-controller-manager'
        && !('kueue-usher.dev:break-glass' in request.userInfo.groups)
    # Knative copies labels to the objects that it derives from the Service.
    - name: not-derived
      expression: "!object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))"
  variables:
    - name: versions
      expression: >-
        [dyn(oldObject), dyn(object)].map(each, each.metadata.?labels[?'kueue-usher.dev/format'].orValue(''))
        .map(text, text.matches('^[0-9]{1,9}$') ? int(text) : 0)
  validations:
    - expression: variables.versions[1] >= variables.versions[0]
      reason: Forbidden
      messageExpression: >-
        'The installed Usher stores format version ' + string(variables.versions[0]) + ', which this earlier'
        + ' release would misread. To go back, first run usher uninstall --all with the installed release.'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: usher-format
spec:
  policyName: usher-format
  validationActions: [Deny]
