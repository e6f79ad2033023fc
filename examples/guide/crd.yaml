# An invented kind of job, for docs/other-kinds.md. No operator for it exists.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: renderjobs.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {kind: RenderJob, plural: renderjobs, singular: renderjob}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                paused: {type: boolean}
                scene: {type: string}
                coordinator:
                  type: object
                  properties:
                    template: {type: object, x-kubernetes-preserve-unknown-fields: true}
                renderers:
                  type: object
                  properties:
                    replicas: {type: integer, minimum: 0}
                    template: {type: object, x-kubernetes-preserve-unknown-fields: true}
            status:
              type: object
              properties:
                phase: {type: string, enum: [Paused, Rendering, Done, Failed]}
