# Everything that needs only Knative and Kueue. Each kind of job is a component.
#
# Every object names its own namespace: `namespace:` here or in an overlay would also move the
# objects that a component has to place elsewhere.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - rbac.yaml
  - tenant-roles.yaml
  - tenant-policies.yaml
  - priority-policy.yaml
  - own-pods.yaml
  - required-pods.yaml
  - service.yaml
  - broker.yaml
  - events.yaml
  - sweep.yaml
# The name ends in a hash of the contents, so a changed setting rolls out a new Revision.
configMapGenerator:
  - name: usher-settings
    namespace: usher-system
    literals:
      - USHER_SYSTEM_NAMESPACE=usher-system
transformers:
  - version.yaml
configurations:
  - name-references.yaml
