# The rules that every kind of job shares. They are not installed from here: each kind builds on this
# folder with a nameSuffix, its resourceRules and four variables, each of which is a CEL expression:
#
#   held       Whether `object` is held, which for a Spark job means suspended.
#   wasHeld    Whether `oldObject` is held.
#   finished   Whether `oldObject` is in a state from which its operator never runs it again unasked.
#   holdField  The field and value that hold a job, as text for the messages.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - hold.yaml
configurations:
  - name-references.yaml
