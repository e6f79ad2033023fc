"""The Lease that each sound sweep renews, so that a dead or failing Usher can be noticed."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from usher_core.client.cluster import Cluster
from usher_core.model import errors, names
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import LEASES, Ref
from usher_core.model.settings import Settings

FAILURE_ANNOTATION = "kueue-usher.dev/failure"
"""Why the last sweep did not renew the Lease."""

LASTING_FAULTS = (errors.Forbidden, errors.NotFound, errors.Refused)

log = logging.getLogger("usher")


def lease_ref(settings: Settings) -> Ref:
    return Ref(LEASES, settings.system_namespace, names.SWEEP_LEASE)


def report(cluster: Cluster, settings: Settings, failure: str) -> None:
    """Renews the Lease, or else records the failure on it."""
    spec = {"holderIdentity": names.FIELD_MANAGER, "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}
    try:
        _write(cluster, lease_ref(settings), {FAILURE_ANNOTATION: failure or None}, {} if failure else spec)
    except LASTING_FAULTS as fault:
        # Sweeping again would not help, and the Lease's age is the alert.
        log.warning("Cannot write the sweep's Lease: %s", fault)


def annotations(cluster: Cluster, settings: Settings) -> dict[str, str]:
    try:
        return dig(cluster.get(lease_ref(settings)), "metadata", "annotations") or {}
    except errors.NotFound:
        return {}


def annotate(cluster: Cluster, settings: Settings, annotations: Mapping[str, str | None]) -> None:
    _write(cluster, lease_ref(settings), annotations, {})


def _write(cluster: Cluster, ref: Ref, annotations: Mapping[str, str | None], spec: Manifest) -> None:
    """It needs no precondition, since nothing that it writes rests on what the Lease held."""
    patch = {"metadata": {"annotations": dict(annotations)}, "spec": spec}
    try:
        cluster.patch(ref, patch, None)
    except errors.NotFound:
        metadata = {"namespace": ref.namespace, "name": ref.name}
        # A conflict means that another replica has just created it.
        with suppress(errors.Conflict):
            cluster.create(
                LEASES, {"apiVersion": LEASES.api_version, "kind": LEASES.kind, "metadata": metadata}
            )
        cluster.patch(ref, patch, None)
