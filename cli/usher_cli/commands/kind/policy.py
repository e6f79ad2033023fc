"""Makes the validating policies of a kind, from its suspend field and the states in which its jobs end.

The YAML files in this folder have the rules that all kinds share. `hold.yaml` is a link into deploy/.
"""

import json
import re
from collections.abc import Iterable, Sequence
from importlib.resources import files

from usher_cli.installation.deployed import USER
from usher_cli.installation.pod_policies import policy_suffix
from usher_core.kinds import description_of
from usher_core.kinds.apache.application import ApacheApplication
from usher_core.kinds.apache.cluster import ApacheCluster
from usher_core.kinds.described import Description
from usher_core.kinds.kubeflow import KubeflowApplication
from usher_core.model.kind import Kind
from usher_core.model.manifest import FieldPath, Manifest
from usher_core.model.names import QUEUE_LABEL
from usher_core.model.resources import Resource
from usher_core.model.yaml_loader import load_all

_APACHE = (ApacheApplication, ApacheCluster)
_STRING_OR_COMMENT = re.compile(r"""'(\\.|[^'\\])*'|"(\\.|[^"\\])*"|//.*""")
_NOT_IN_KUBERNETES = re.compile(r"(?<![\w.])(cel\.bind|math\.\w+|amount|flatten|merge|sum)(?=\s*\()")
_HOLD_UNCHANGED = "variables.held == variables.wasHeld"
# Anyone may cancel a job. Undoing that must lead into the queue, and never straight to a run.
_HOLD_UNCHANGED_OR_CANCELLED = (
    f"variables.cancelled || (variables.wasCancelled ? variables.held : {_HOLD_UNCHANGED})"
)
_RERUN_RULE = {
    "expression": "variables.creating || variables.held"
    " || (variables.queue == '' && variables.oldQueue == '')"
    " || dyn(object).?spec == dyn(oldObject).?spec || !variables.finished"
    f" || request.userInfo.username == '{USER}'",
    "reason": "Forbidden",
    "messageExpression": "'This edit could run the finished job again, outside its queue. Set '"
    " + variables.holdField + ' in the same request, and Usher will queue the new run.'",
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
    ApacheApplication.resource: [
        _DRIVER_SETTING,
        ("spec", "driverSpec", "podTemplateSpec", "metadata", "labels", QUEUE_LABEL),
    ],
    KubeflowApplication.resource: [
        _DRIVER_SETTING,
        ("spec", "driver", "labels", QUEUE_LABEL),
        ("spec", "driver", "template", "metadata", "labels", QUEUE_LABEL),
    ],
}
# In another API version, neither the stored job nor the new one shows the spec.suspend that is dropped.
_APACHE_VERSION_RULE = {
    "expression": "variables.creating || !variables.unqueued || request.requestResource.version == 'v1'",
    "reason": "Forbidden",
    "messageExpression": "variables.cause + ', and spark.apache.org/' + request.requestResource.version"
    " + ' has no spec.suspend, so this write could start the job. Use apiVersion spark.apache.org/v1.'",
}
_HOLD_VARIABLES = ("holdField", "held", "wasHeld", "finished")
_JOB_VARIABLES = ("held", "wasHeld", "finished", "cancelled", "wasCancelled", "holdable")
_CHARGED_VARIABLES = (*_JOB_VARIABLES, "runsAgain")
_REQUIRED_VARIABLES = ("holdField", *_JOB_VARIABLES, "isApplication", "runsAgain")


def shipped(name: str) -> list[Manifest]:
    return load_all(files(__package__).joinpath(name).read_bytes())


def code_of(source: str) -> str:
    """Return a CEL expression without its strings and comments, so that a search finds only names."""
    return _STRING_OR_COMMENT.sub(" ", source)


def unfit_for_policy(description: Description) -> list[str]:
    """Return a message for each function in the status tests that the API server's CEL lacks."""
    tests = {"succeeded": description.status.succeeded, "failed": description.status.failed}
    return [
        f"status.{field}: the admission policy evaluates this too, and Kubernetes has no {function}."
        for field, test in tests.items()
        for function in dict.fromkeys(_NOT_IN_KUBERNETES.findall(code_of(test.source)))
    ]


def resource_rule(resources: Sequence[Resource], *operations: str) -> Manifest:
    """Return a policy's rule that matches these operations on resources of one API version."""
    return {
        "apiGroups": [resources[0].group],
        "apiVersions": [resources[0].version],
        "resources": [resource.plural for resource in resources],
        "operations": list(operations),
        "scope": "Namespaced",
    }


def policy_for(
    file: str, kind: Kind, used: Iterable[str], operations: Sequence[str] = ("CREATE", "UPDATE")
) -> list[Manifest]:
    """Return a shipped policy and its binding, filled in for one kind with the variables named in `used`."""
    policy, binding = shipped(file)
    spec, variables = policy["spec"], _variables(kind)
    policy["metadata"]["name"] += f"-{policy_suffix(kind.resource)}"
    binding["metadata"]["name"] = binding["spec"]["policyName"] = policy["metadata"]["name"]
    spec["matchConstraints"]["resourceRules"] = [resource_rule([kind.resource], *operations)]
    # The kind's variables go first, since a variable can use only those before it.
    spec["variables"][:0] = [{"name": name, "expression": variables[name]} for name in used]
    return [policy, binding]


def lookup_of(path: FieldPath) -> str:
    """Return the CEL that, appended to `dyn(object)`, gives the value at a path or null.

    Without dyn(), the type check objects to fields that a CRD leaves open.
    """
    return "".join(f"[?'{key}']" for key in path) + ".orValue(dyn(null))"


def list_of(values: Iterable[object]) -> str:
    return "[" + ", ".join(f"dyn({json.dumps(value, ensure_ascii=False)})" for value in values) + "]"


def _variables(kind: Kind) -> dict[str, str]:
    """Return the CEL of each variable by which the shared rules read this kind's jobs."""
    description = description_of(kind)
    variables = _described_variables(kind, description) if description else _built_in_variables(kind)
    queues = _DRIVER_QUEUES.get(kind.resource, ())
    named = [f"!(dyn(object){lookup_of(path)} in [dyn(null), dyn('')])" for path in queues]
    variables["isApplication"] = "true" if named else "false"
    variables["driverNamesQueue"] = " || ".join(named) or "false"
    return variables


def _built_in_variables(kind: Kind) -> dict[str, str]:
    """Return the CEL variables of a built-in kind, whose suspend field is true while a job waits."""
    suspend, state = kind.suspend_field, kind.state_field
    assert suspend.suspended is True
    assert state is not None
    suspended = f".?{'.?'.join(suspend.path)}.orValue(false)"
    # The operator reruns an application when any other field of its spec changes.
    edited = (
        "[dyn(object.spec), dyn(oldObject.spec)].exists(spec, spec.exists(field,"
        f" !(field in {[suspend.path[-1], 'timeToLiveSeconds']})"
        " && dyn(object.spec)[?field] != dyn(oldObject.spec)[?field]))"
    )
    return {
        "holdField": f"'{'.'.join(suspend.path)}: true'",
        "held": f"object{suspended}",
        "wasHeld": f"oldObject{suspended}",
        "finished": f"oldObject.?{'.?'.join(state.path)}.orValue('') in {list(map(str, state.terminal))}",
        "cancelled": "false",
        "wasCancelled": "false",
        "holdable": "true",
        "runsAgain": edited if isinstance(kind, KubeflowApplication) else "false",
    }


def _described_variables(kind: Kind, description: Description) -> dict[str, str]:
    suspend, cancelling = kind.suspend_field, description.cancelling_holds
    field, value = ".".join(suspend.path), json.dumps(suspend.suspended, ensure_ascii=False)
    lookup = lookup_of(suspend.path)
    # Without a status subresource, a client such as `argo retry` runs a job again by resetting its status.
    again = f"!{_finished(description, 'object')}"
    if description.status.reruns:
        again += " || dyn(object).?spec != dyn(oldObject).?spec"
    runs_again = f"variables.finished && ({again})"
    if description.hold.applies:
        # A run also starts when `hold.applies` becomes true, as when a Flink session cluster gets a job.
        runs_again += f" || variables.holdable && !({holdable(description, 'oldObject')})"
    return {
        "holdField": json.dumps(
            f"{field} absent" if suspend.suspended is None else f"{field}: {value}", ensure_ascii=False
        ),
        "held": f"dyn(object){lookup} == {value}",
        "wasHeld": f"dyn(oldObject){lookup} == {value}",
        "finished": _finished(description, "oldObject"),
        "cancelled": f"dyn(object){lookup} in {list_of(cancelling)}" if cancelling else "false",
        "wasCancelled": f"dyn(oldObject){lookup} in {list_of(cancelling)}" if cancelling else "false",
        "holdable": holdable(description),
        "runsAgain": runs_again,
    }


def holdable(description: Description, job: str = "object") -> str:
    """Return CEL for whether the job has a suspend field to set, by the description's `hold.applies`."""
    hold = description.hold
    if hold.applies is None:
        return "true"
    if _NOT_IN_KUBERNETES.search(code_of(hold.applies.source)):
        # The API server cannot evaluate this test. Its purpose is to keep the field's parent from being made,
        # so look for the parent instead.
        return f"dyn({job}){lookup_of(hold.path[:-1])} != null" if hold.path[:-1] else "true"
    return f"[dyn({job})].all(object, ({hold.applies.source.strip()}\n))"


def validating_policies(kinds: Sequence[Kind]) -> list[Manifest]:
    """Return the validating policies and bindings for the kinds of one component."""
    manifests = [each for kind in kinds for each in _policies_of(kind)]
    if apache := [kind.resource.plural for kind in kinds if isinstance(kind, _APACHE)]:
        policy, binding = shipped("apache-version.yaml")
        (rule,) = policy["spec"]["matchConstraints"]["resourceRules"]
        rule["resources"] = [each for each in rule["resources"] if each.partition("/")[0] in apache]
        manifests += [policy, binding]
    return manifests


def _policies_of(kind: Kind) -> list[Manifest]:
    required = policy_for("required.yaml", kind, _REQUIRED_VARIABLES)
    charged = policy_for("charged.yaml", kind, _CHARGED_VARIABLES, ("CREATE", "UPDATE", "DELETE"))
    if description := description_of(kind):
        hold = _described_hold_policy(description, kind)
    elif isinstance(kind, KubeflowApplication):
        hold = _hold_policy(kind, "runsAgain")
        hold[0]["spec"]["validations"].append(dict(_KUBEFLOW_RERUN_RULE))
    else:
        hold = _hold_policy(kind)
    if isinstance(kind, _APACHE):
        # apache-version.yaml refuses the other versions, with the message that fits.
        hold[0]["spec"]["matchConstraints"]["matchPolicy"] = "Exact"
        spec = required[0]["spec"]
        spec["matchConstraints"]["resourceRules"][0]["resources"].append(f"{kind.resource.plural}/status")
        spec["validations"].append(dict(_APACHE_VERSION_RULE))
    return [*hold, *required, *charged]


def _hold_policy(kind: Kind, *more_variables: str) -> list[Manifest]:
    return policy_for("hold.yaml", kind, (*_HOLD_VARIABLES, *more_variables))


def _described_hold_policy(description: Description, kind: Kind) -> list[Manifest]:
    cancelling = description.cancelling_holds
    policy, binding = _hold_policy(kind, *(("cancelled", "wasCancelled") if cancelling else ()))
    rules = policy["spec"]["validations"]
    if cancelling:
        (rule,) = (rule for rule in rules if _HOLD_UNCHANGED in rule["expression"])
        rule["expression"] = rule["expression"].replace(_HOLD_UNCHANGED, _HOLD_UNCHANGED_OR_CANCELLED)
    if description.status.reruns:
        unless_cancelled = " || variables.cancelled" if cancelling else ""
        rules.append(_RERUN_RULE | {"expression": _RERUN_RULE["expression"] + unless_cancelled})
    return [policy, binding]


def _finished(description: Description, job: str) -> str:
    # A comprehension gives `object` its meaning with no rewriting. The line ends close any comments.
    status = description.status
    either = f"({status.succeeded.source.strip()}\n) || ({status.failed.source.strip()}\n)"
    return f"[dyn({job})].all(object, [dyn([])].all(pods, {either}))"
