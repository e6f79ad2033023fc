# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
apiVersion: builtin
kind: LabelTransformer
metadata:
  name: version
labels:
  app.kubernetes.io/version: 0.2.0
fieldSpecs:
- path: metadata/labels
  create: true
