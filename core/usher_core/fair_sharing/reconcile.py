"""Reads the objects of fair sharing, and makes the writes that `decide` asks for."""

import logging
from datetime import UTC, datetime

from usher_core.client.cluster import Cluster
from usher_core.engine.journal import Journal
from usher_core.fair_sharing.decide import Blocked, Lookup, Snapshot, decide
from usher_core.fair_sharing.names import DEPLOYMENTS, POLICY
from usher_core.model import errors
from usher_core.model.resources import CONFIG_MAPS, Ref
from usher_core.model.settings import Settings
from usher_core.rules.steps import Absent, Done, Patch

MAX_STEPS = 20

log = logging.getLogger("usher")


def reconcile(cluster: Cluster, settings: Settings, journal: Journal) -> Done:
    """Make each write that `decide` asks for, on fresh reads. Raises ClusterError for a passing fault."""
    deployment = Ref(DEPLOYMENTS, settings.kueue_namespace, settings.kueue_deployment)
    config_map = Ref(CONFIG_MAPS, settings.kueue_namespace, settings.kueue_config_map)
    refusal = ""
    for _ in range(MAX_STEPS):
        # Each object is read before the one that says what to write to it. A replica that has fallen
        # behind then gets a conflict, and cannot bring back an old block or repeat an old restart.
        snapshot = Snapshot(
            _read(cluster, deployment), _read(cluster, config_map), _read(cluster, POLICY), refusal
        )
        try:
            step = decide(snapshot, datetime.now(UTC))
        except Blocked as blocked:
            log.warning("Fair sharing is blocked, with no policy to report on: %s", blocked)
            return Done(detail=f"{blocked.reason}: {blocked}")
        if isinstance(step, Done):
            return step
        change = step.change
        assert isinstance(change, Patch)
        try:
            cluster.patch(change.ref, change.patch, change.version, change.subresource)
        except (errors.Conflict, errors.NotFound):
            continue
        except (errors.Forbidden, errors.Refused) as fault:
            if not step.refusable:
                raise
            refusal = f"Cannot write {change.ref}: {fault}"
        else:
            journal.steps.append(step.action)
    return Done(look_again=True, detail="Others keep changing the policy or Kueue's objects.")


def _read(cluster: Cluster, ref: Ref) -> Lookup:
    try:
        return Lookup(ref, cluster.get(ref))
    except errors.NotFound:
        return Lookup(ref, Absent.MISSING)
    except errors.Forbidden:
        return Lookup(ref, Absent.FORBIDDEN)
