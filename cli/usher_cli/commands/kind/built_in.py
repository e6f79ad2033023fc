"""What the built-in kinds' components have in place of a description: names, and their policies' CEL."""

from collections.abc import Iterable, Sequence

from usher_cli.commands.kind.policy import (
    Terms,
    charged_policy,
    hold_policy,
    lookup_of,
    required_policy,
    shipped,
)
from usher_core.kinds import BUILT_IN
from usher_core.kinds.apache.application import ApacheApplication
from usher_core.kinds.apache.cluster import ApacheCluster
from usher_core.kinds.kubeflow import KubeflowApplication
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest
from usher_core.model.names import QUEUE_LABEL
from usher_core.model.resources import Resource

_APPLICATION, _CLUSTER = ApacheApplication().resource, ApacheCluster().resource
_KUBEFLOW = KubeflowApplication().resource
_COMPONENTS = {_APPLICATION: "apache-spark", _CLUSTER: "apache-spark", _KUBEFLOW: "kubeflow-spark"}

_SUSPEND = {
    "holdField": "'spec.suspend: true'",
    "held": "object.?spec.?suspend.orValue(false)",
    "wasHeld": "oldObject.?spec.?suspend.orValue(false)",
    "cancelled": "false",
    "wasCancelled": "false",
    "holdable": "true",
}
_APACHE_STATE = "oldObject.?status.?currentState.?currentStateSummary.orValue('')"
_APACHE_ENDS = {
    _APPLICATION: ["ResourceReleased", "TerminatedWithoutReleaseResources"],
    _CLUSTER: ["SchedulingFailure", "Failed", "ResourceReleased"],
}
_KUBEFLOW_VARIABLES = _SUSPEND | {
    "finished": "oldObject.?status.?applicationState.?state.orValue('') in ['COMPLETED', 'FAILED']",
    # The operator reruns an application when any other field of its spec changes.
    "runsAgain": "[dyn(object.spec), dyn(oldObject.spec)].exists(spec, spec.exists(field,"
    " !(field in ['suspend', 'timeToLiveSeconds'])"
    " && dyn(object.spec)[?field] != dyn(oldObject.spec)[?field]))",
}
# Usher suspends a finished application, so that a rerun waits. This rule covers the time until it has.
_KUBEFLOW_RERUN_RULE = {
    "expression": "variables.creating || !variables.finished || variables.held"
    " || (variables.queue == '' && variables.oldQueue == '') || !variables.runsAgain",
    "reason": "Forbidden",
    "message": "This edit would run the finished application again, outside its queue."
    " Set spec.suspend: true in the same request, and Usher will queue the new run.",
}
_DRIVER_SETTING = ("spec", "sparkConf", f"spark.kubernetes.driver.label.{QUEUE_LABEL}")
# The fields in which an application can give its driver pod a queue label.
_DRIVER_QUEUES = {
    _APPLICATION: [
        _DRIVER_SETTING,
        ("spec", "driverSpec", "podTemplateSpec", "metadata", "labels", QUEUE_LABEL),
    ],
    _KUBEFLOW: [
        _DRIVER_SETTING,
        ("spec", "driver", "labels", QUEUE_LABEL),
        ("spec", "driver", "template", "metadata", "labels", QUEUE_LABEL),
    ],
}
# Seen through another API version, neither the stored job nor the new one has the spec.suspend that the write
# drops.
_APACHE_VERSION_RULE = {
    "expression": "variables.creating || !variables.unqueued || request.requestResource.version == 'v1'",
    "reason": "Forbidden",
    "messageExpression": "variables.cause + ', and spark.apache.org/' + request.requestResource.version"
    " + ' has no spec.suspend, so this write could start the job. Use apiVersion spark.apache.org/v1.'",
}


def components(kinds: Iterable[Kind] = BUILT_IN) -> dict[str, list[Kind]]:
    """Return the built-in kinds among `kinds`, grouped by the name of their operator's component."""
    grouped: dict[str, list[Kind]] = {}
    for kind in kinds:
        if name := _COMPONENTS.get(kind.resource):
            grouped.setdefault(name, []).append(kind)
    return grouped


def terms_of(resource: Resource) -> Terms:
    if resource == _KUBEFLOW:
        variables = _KUBEFLOW_VARIABLES
    else:
        ends = _APACHE_ENDS[resource]
        variables = _SUSPEND | {"finished": f"{_APACHE_STATE} in {ends}", "runsAgain": "false"}
    named = [
        f"!(dyn(object){lookup_of(path)} in [dyn(null), dyn('')])"
        for path in _DRIVER_QUEUES.get(resource, ())
    ]
    of_driver = {
        "isApplication": "true" if named else "false",
        "driverNamesQueue": " || ".join(named) or "false",
    }
    return Terms(resource, variables | of_driver)


def policies(resources: Sequence[Resource]) -> list[Manifest]:
    """For the resources of one component."""
    if _KUBEFLOW in resources:
        terms = terms_of(_KUBEFLOW)
        policy, binding = hold_policy(terms, "runsAgain")
        policy["spec"]["validations"].append(dict(_KUBEFLOW_RERUN_RULE))
        return [policy, binding, *required_policy(terms), *charged_policy(terms)]
    return [*(each for resource in resources for each in _apache(resource)), *_apache_version(resources)]


def _apache(resource: Resource) -> list[Manifest]:
    terms = terms_of(resource)
    hold, required = hold_policy(terms), required_policy(terms)
    # apache-version.yaml refuses the other versions, with the message that fits.
    hold[0]["spec"]["matchConstraints"]["matchPolicy"] = "Exact"
    required[0]["spec"]["matchConstraints"]["resourceRules"][0]["resources"].append(
        f"{resource.plural}/status"
    )
    required[0]["spec"]["validations"].append(dict(_APACHE_VERSION_RULE))
    return [*hold, *required, *charged_policy(terms)]


def _apache_version(resources: Sequence[Resource]) -> list[Manifest]:
    policy, binding = shipped("apache-version.yaml")
    (rule,) = policy["spec"]["matchConstraints"]["resourceRules"]
    plurals = {resource.plural for resource in resources}
    rule["resources"] = [each for each in rule["resources"] if each.partition("/")[0] in plurals]
    return [policy, binding]
