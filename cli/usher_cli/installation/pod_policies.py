"""What each kind of job adds to the admission policies on pods, and the names of a kind's policies."""

import json
import shlex
from collections.abc import Sequence
from hashlib import sha256

from usher_core.kinds import description_of
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest
from usher_core.model.names import WORKLOAD_ANNOTATION
from usher_core.model.resources import Resource

BUILT_IN_SUFFIXES = {
    "sparkapplications.spark.apache.org": "apache-application",
    "sparkclusters.spark.apache.org": "apache-cluster",
    "sparkapplications.sparkoperator.k8s.io": "kubeflow-application",
}
_MAX_NAME = 63


def policy_suffix(resource: Resource) -> str:
    """Return the end of the names of a kind's policies, which also names a described kind's component.

    The suffix is a valid label value, since Knative makes a label of it.
    """
    name = BUILT_IN_SUFFIXES.get(resource.qualified_name) or resource.qualified_name.replace(".", "-")
    digest = sha256(resource.qualified_name.encode()).hexdigest()[:8]
    return name if len(name) <= _MAX_NAME else f"{name[: _MAX_NAME - len(digest)]}{digest}"


PODS_POLICY = "usher-pods"
EXTRAS_POLICY = "usher-extras"
UPDATES_POLICY = "usher-pod-updates"
DELETIONS_POLICY = "usher-pod-deletions"
CHARGED_POLICY = "usher-charged-pods"
EVICTIONS_POLICY = "usher-evictions"
USAGE_POLICY = "usher-usage"
POD_POLICIES = (
    PODS_POLICY,
    EXTRAS_POLICY,
    CHARGED_POLICY,
    EVICTIONS_POLICY,
    UPDATES_POLICY,
    DELETIONS_POLICY,
    USAGE_POLICY,
)
PRIORITIES_POLICY = "usher-priorities"
SPARK_PODS_POLICY = "usher-spark-pods"

_LISTS = {PODS_POLICY: "validations", DELETIONS_POLICY: "matchConditions"}
_CLAIMED_BY_KUEUE = "kueue.x-k8s.io/managed"


def additions(kinds: Sequence[Kind]) -> dict[str, list[Manifest]]:
    """Return the entries that one component's kinds append to the policies on pods, by policy name."""
    built_in = [kind for kind in kinds if not description_of(kind)]
    return {
        PODS_POLICY: [_labels_rule(built_in)] if built_in else [],
        DELETIONS_POLICY: [deletion_condition(kind) for kind in kinds],
    }


def extend(policy: Manifest, entries: Sequence[Manifest]) -> None:
    policy["spec"][_LISTS[policy["metadata"]["name"]]] += entries


def json_patch(policy: str, entries: Sequence[Manifest]) -> list[Manifest]:
    return [{"op": "add", "path": f"/spec/{_LISTS[policy]}/-", "value": entry} for entry in entries]


def needs_condition(kind: Kind) -> bool:
    """Return whether Usher can delete this kind's pods only if the policy has its `deletion_condition`."""
    return not (_has_field_for(kind, "labels") or _has_field_for(kind, "annotations"))


def _has_field_for(kind: Kind, section: str) -> bool:
    """Return whether a start can put `labels`, or `annotations`, on all of a job's pods."""
    description = description_of(kind)
    return description is None or all(
        (each.placement.template or getattr(each.placement, section)) if each.placement else each.template
        for each in description.pod_sets
    )


def deletion_condition(kind: Kind) -> Manifest:
    """Return a match condition that lets Usher delete this kind's pods without the managed label."""
    labels = "oldObject.metadata.?labels"
    marks = [f"{labels}[?'{kind.pod_label}'].hasValue()", f"!{labels}[?'{_CLAIMED_BY_KUEUE}'].hasValue()"]
    marks += [
        f"{labels}[?'{each.key}'].orValue('') in {list(each.values)}" for each in kind.pod_filter.requirements
    ]
    named = f"oldObject.metadata.?annotations[?'{WORKLOAD_ANNOTATION}']"
    prefix = f"{kind.resource.kind.lower()}-"
    # Where a start cannot annotate pods, it is enough that a pod names no Workload of another kind.
    unnamed = "" if _has_field_for(kind, "annotations") else prefix
    marks.append(f"{named}.orValue('{unnamed}').startsWith('{prefix}')")
    name = f"{kind.resource.group}/{kind.resource.plural}".lstrip("/")
    return {"name": name, "expression": f"!({' && '.join(marks)})"}


def command_to_allow_deletions(kind: Kind) -> str:
    """Return the kubectl command that adds the kind's `deletion_condition` to the policy.

    It is a strategic merge patch, which can be repeated, and which a later `kubectl apply` keeps.
    """
    patch = json.dumps({"spec": {"matchConditions": [deletion_condition(kind)]}})
    return shlex.join(["kubectl", "patch", "validatingadmissionpolicy", DELETIONS_POLICY, "-p", patch])


def _labels_rule(kinds: Sequence[Kind]) -> Manifest:
    keys = sorted({key for kind in kinds for key in (kind.pod_label, kind.role_label)})
    return {
        "expression": f"!variables.changed.exists(key, key in {keys})",
        "reason": "Forbidden",
        "message": f"Usher finds a job's pods by the labels {', '.join(keys)}, so these cannot change."
        " Leave them as they are, or delete the pod.",
    }
