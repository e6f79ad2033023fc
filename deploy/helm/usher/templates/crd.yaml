# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
{{- if .Values.fairSharing }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fairsharingpolicies.kueue-usher.dev
  labels:
    kueue-usher.dev/installed: 'true'
    app.kubernetes.io/version: 0.2.0
  annotations:
    helm.sh/resource-policy: keep
spec:
  group: kueue-usher.dev
  scope: Cluster
  names:
    kind: FairSharingPolicy
    listKind: FairSharingPolicyList
    plural: fairsharingpolicies
    singular: fairsharingpolicy
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Half-life
      type: integer
      jsonPath: .spec.usageHalfLifeTimeSeconds
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      priority: 1
      jsonPath: .status.conditions[?(@.type=="Ready")].message
    schema:
      openAPIV3Schema:
        description: Kueue's admission fair sharing, which admits first from the LocalQueues that used least. There
          is one policy, and its name must be cluster. A change restarts Kueue, and deleting the policy restores
          the earlier setting.
        type: object
        required:
        - spec
        x-kubernetes-validations:
        - rule: self.metadata.name == 'cluster'
          message: Kueue has one configuration, so the policy must be named cluster
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Becomes admissionFairSharing in Kueue's configuration.
            type: object
            required:
            - usageHalfLifeTimeSeconds
            properties:
              usageHalfLifeTimeSeconds:
                description: The time after which past usage counts half. From 1 to 31536000 seconds (365 days).
                type: integer
                minimum: 1
                maximum: 31536000
              usageSamplingIntervalSeconds:
                description: How often Kueue samples usage. From 1 to 3600 seconds. If omitted, Kueue's default
                  applies, which is 5 minutes.
                type: integer
                minimum: 1
                maximum: 3600
              resourceWeights:
                description: What one unit of each resource adds to a queue's usage. From 1 to 16 entries, unique
                  by name. An unlisted resource has the weight 1, except that 1Gi of memory or huge pages counts
                  as one CPU, and 1Gi of ephemeral-storage as a hundredth of that.
                type: array
                minItems: 1
                maxItems: 16
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - name
                items:
                  type: object
                  required:
                  - name
                  - weight
                  properties:
                    name:
                      description: A resource, such as cpu or nvidia.com/gpu. From 1 to 63 letters, digits, '-',
                        '_' and '.', with a letter or digit at each end, after an optional DNS subdomain of at most
                        253 characters and a '/'.
                      type: string
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                      x-kubernetes-validations:
                      - rule: self.indexOf('/') <= 253
                        message: the part before the slash must be at most 253 characters
                    weight:
                      description: A finite, non-negative decimal in a string of at most 32 characters, such as
                        "0", "2.5" or "1e-9". It is rounded to a 64-bit float, so the largest is about 1.79e308.
                      type: string
                      maxLength: 32
                      pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?$
                      x-kubernetes-validations:
                      - rule: double(self) <= 1.7976931348623157e308
                        message: must be a finite, non-negative decimal, such as "2.5" or "1e-9"
          status:
            description: What Usher has done about the policy.
            type: object
            properties:
              conditions:
                description: Ready is True once Kueue's ConfigMap says what the spec says, and any restart that
                  this needs has been requested.
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
                items:
                  type: object
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      type: integer
                      format: int64
                    lastTransitionTime:
                      type: string
                      format: date-time
              writes:
                description: Usher's recent writes to the ConfigMap, by which it notices that they are reverted.
                type: object
                properties:
                  round:
                    description: A digest of the generation and the retry annotation that they were made for.
                    type: string
                  over:
                    description: Digests of the ConfigMap versions that were overwritten.
                    type: array
                    items:
                      type: string
                  lastTime:
                    description: When the last one was made.
                    type: string
                    format: date-time
{{- end }}
