# Manages Kueue's admission fair sharing through a FairSharingPolicy. See docs/fair-sharing.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - crd.yaml
  - rbac.yaml
  - kueue-access.yaml
patches:
  # Its CRD comes with it, so it can share the base's source.
  - target: {kind: ApiServerSource, name: kueue}
    patch: |
      - op: add
        path: /spec/resources/-
        value: {apiVersion: kueue-usher.dev/v1alpha1, kind: FairSharingPolicy}
