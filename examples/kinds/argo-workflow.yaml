# An Argo Workflow, admitted as a whole against the budget that it declares. README.md explains it.
resource: {group: argoproj.io, version: v1alpha1, kind: Workflow, plural: workflows}

hold:
  path: spec.suspend
  held: true
  released: null
  effect: drains
  # Argo leaves the step Pending, and makes its pod again when the workflow resumes.
  deletesPendingPods: true

# Argo does not act on this while the workflow is suspended.
cancel: {path: spec.shutdown, values: [Terminate, Stop]}

variables:
  # Every field of the spec, as a path such as templates.0.dag.tasks.1.inline.nodeSelector.zone.
  fields: flatten(object.spec)

refuse:
  - when: variables.fields.exists(path, path.matches('(^workflowTemplateRef|[.]templateRef)[.]name$'))
    message: >-
      It refers to a WorkflowTemplate, whose steps Usher cannot read and which could leave the nodes that it
      is admitted on.
    remedy: Put the templates in spec.templates.
  - when: >-
      variables.fields.exists(path,
        path.matches('(^templates[.][0-9]+|^templateDefaults|[.]inline)[.](nodeSelector|tolerations)[.]')
        || (path.matches('(^|[.])podSpecPatch$') && variables.fields[path].matches('nodeSelector|tolerations')))
    message: >-
      A template or a podSpecPatch sets a nodeSelector or tolerations, which would replace those of its
      admission.
    remedy: Move them to spec.nodeSelector and spec.tolerations, or use an affinity.
  - when: >-
      variables.fields.exists(path,
        path.matches('(^templates[.][0-9]+|^templateDefaults|[.]inline)[.](daemon$|http[.]|plugin[.])')
        && variables.fields[path] != 'false')
    message: >-
      A daemon, http or plugin template keeps a pod until the workflow ends, so a suspended workflow would
      never give its quota back.
    remedy: Use a sidecar or a container step.
  - when: >-
      variables.fields.exists(path,
        path.matches('(^|^templates[.][0-9]+[.]|^templateDefaults[.]|[.]inline[.])synchronization[.]'))
    message: >-
      A suspended workflow keeps its mutexes and semaphores, so an admitted one could wait for it for ever.
    remedy: Remove synchronization, and let the queue's quota limit how many run.

podSets:
  - name: budget
    budget: kueue-usher.dev/budget
    placement:
      labels: spec.podMetadata.labels
      annotations: spec.podMetadata.annotations
      nodeSelector: spec.nodeSelector
      tolerations: spec.tolerations

pods:
  label: workflows.argoproj.io/workflow

status:
  # A workflow that is created suspended is Running too, with no nodes. A large one stores them elsewhere.
  active: >-
    size(object.?status.?nodes.orValue({})) > 0
    || object.?status.?compressedNodes.hasValue() || object.?status.?offloadNodeStatusVersion.hasValue()
  # Between steps it has no pods, so it is ready from its first step on.
  ready: >-
    object.?status.?compressedNodes.hasValue() || object.?status.?offloadNodeStatusVersion.hasValue()
    || object.?status.?nodes.orValue({}).exists(id,
      object.status.nodes[id].?type.orValue('') in ['Pod', 'Suspend']
      && object.status.nodes[id].?phase.orValue('Pending') != 'Pending')
  succeeded: object.?status.?phase.orValue('') == 'Succeeded'
  failed: object.?status.?phase.orValue('') in ['Failed', 'Error']
  reruns: true
