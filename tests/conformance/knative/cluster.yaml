# What Kueue and a networking layer for Serving would have installed, and the one node.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kueue-manager-config
  namespace: kueue-system
data:
  controller_manager_config.yaml: |
    apiVersion: config.kueue.x-k8s.io/v1beta2
    kind: Configuration
    integrations:
      frameworks: [batch/job]
---
apiVersion: v1
kind: Service
metadata:
  name: gateway
  namespace: knative-serving
spec:
  ports: [{name: http, port: 80}]
---
apiVersion: v1
kind: Node
metadata:
  name: node
