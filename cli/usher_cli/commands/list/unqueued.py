"""The entries for what runs outside quota."""

from collections.abc import Sequence
from functools import cache

from usher_cli.inspection.reasons import ExplainReason
from usher_cli.inspection.unqueued import Unqueued, survey
from usher_core.client.cluster import Cluster
from usher_core.kinds import installed_kinds
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest, timestamp
from usher_core.model.resources import Resource


def entries(cluster: Cluster, kinds: Sequence[Kind], namespace: str, selector: str) -> list[Manifest]:
    """Narrowed only at the end, since a pod is judged by its job, and a job by its pods."""

    @cache
    def selected(resource: Resource) -> set[tuple[str, str]]:
        found = (each["metadata"] for each in cluster.search(resource, namespace, selector))
        return {(metadata["namespace"], metadata["name"]) for metadata in found}

    wanted = {kind.resource for kind in kinds}
    return [
        _entry(each)
        for each in survey(cluster, installed_kinds(), namespace).found
        if each.ref.resource in wanted
        and (not selector or (each.ref.namespace, each.ref.name) in selected(each.ref.resource))
    ]


def as_job(entry: Manifest) -> Manifest:
    """With the fields that a row of the table needs."""
    state = "Unqueued" if entry["certain"] else "Unqueued?"
    return {**entry, "state": state, "queue": "", "priority": None, "charge": {}}


def _entry(found: Unqueued) -> Manifest:
    return {
        "apiVersion": found.ref.resource.api_version,
        "kind": found.ref.resource.kind,
        "namespace": found.ref.namespace,
        "name": found.ref.name,
        **({"application": found.application, "pods": found.executors} if found.executors else {}),
        "created": found.created and timestamp(found.created),
        "certain": found.certain,
        "reason": ExplainReason.NOT_QUEUED,
        "message": found.message,
    }
