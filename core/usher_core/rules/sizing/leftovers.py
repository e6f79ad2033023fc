"""Refuses Usher's own pod labels and gate where a start would not put them, as in a copied manifest."""

from usher_core.model import names
from usher_core.model.kind import InvalidJob, PodSet
from usher_core.model.manifest import Manifest, dig
from usher_core.model.text import clean


def check_leftovers(pod_set: PodSet) -> None:
    """Raise InvalidJob if pods have Usher's labels or gate where no start put them, as in a copied job."""
    pods, labels = f"The {pod_set.name} pods", dig(pod_set.template, "metadata", "labels") or {}
    if labels.get(names.MANAGED_LABEL, "true") != "true":
        raise InvalidJob(
            f"{pods} have their own value for the label {names.MANAGED_LABEL}, by which Usher follows them.",
            _removal(pod_set, names.MANAGED_LABEL),
        )
    if pod_set.elastic:
        return
    if has_quota_gate(pod_set.template):
        raise InvalidJob(
            f"{pods} have the scheduling gate {names.QUOTA_GATE}, which is lifted only from elastic "
            "executors, so they would never run.",
            f"Remove it from their template, and the label {names.GUARANTEE_LABEL} too if they have it.",
        )
    if names.GUARANTEE_LABEL in labels:
        raise InvalidJob(
            f"{pods} have the label {names.GUARANTEE_LABEL}, which is only for elastic executors.",
            _removal(pod_set, names.GUARANTEE_LABEL),
        )


def has_quota_gate(template: Manifest) -> bool:
    gates = dig(template, "spec", "schedulingGates")
    return isinstance(gates, list) and any(dig(gate, "name") == names.QUOTA_GATE for gate in gates)


def _removal(pod_set: PodSet, key: str) -> str:
    sources = [d.source for d in pod_set.declarations if (d.section, d.key) == ("label", key)]
    return f"Remove {clean(sources[-1], 200) if sources else 'that label'}."
