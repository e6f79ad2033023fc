# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.
apiVersion: v2
name: usher
description: Serverless functions that queue Spark applications through Kueue
version: 0.2.0
appVersion: 0.2.0
kubeVersion: '>=1.30.0-0'
