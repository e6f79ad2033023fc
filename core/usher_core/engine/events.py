"""From an event about one object to a reconcile. A payload may spare the work, but never drives it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from usher_core.engine import screening
from usher_core.engine.reconcile import Reconciler, read_live
from usher_core.model.manifest import Manifest, dig, utc_now
from usher_core.model.resources import WORKLOADS, Ref
from usher_core.model.workload import workload_names
from usher_core.rules.snapshot import Depth, Snapshot
from usher_core.rules.steps import Answer, Done, Get, Read

_ECHO = Done(detail="The reconcile that read or wrote this version left nothing to do.")


def job_deleted(reconciler: Reconciler, snapshot: Snapshot, payload: Manifest | None) -> Done:
    """It may live on without its label, or have a successor already."""
    uid = dig(payload, "metadata", "uid")
    named = workload_names(snapshot.ref, str(uid)) if uid else ()
    return reconciler.reconcile(replace(snapshot, named_workloads=named))


def job_changed(reconciler: Reconciler, snapshot: Snapshot, payload: Manifest | None) -> Done:
    if payload is None:
        return reconciler.reconcile(snapshot)
    if reconciler.memory.is_echo(snapshot.ref, payload):
        return _ECHO
    quick = replace(snapshot, depth=Depth.QUICK)

    def its_workload(read: Read) -> Answer | None:
        is_workload = isinstance(read, Get) and read.ref.resource == WORKLOADS
        return read_live(reconciler.cluster, read) if is_workload else None

    if screening.is_likely_settled(payload) and _if_well_formed(
        lambda: screening.settled_as(payload, quick, its_workload, utc_now)
    ):
        return Done()
    return reconciler.reconcile(quick)


def workload_changed(reconciler: Reconciler, snapshot: Snapshot, name: str, payload: Manifest | None) -> Done:
    subject = Ref(WORKLOADS, snapshot.ref.namespace, name)
    if reconciler.memory.is_echo(subject, payload):
        return _ECHO
    # The job is read live, and first, so a reconcile can start from the same read.
    first = snapshot.job_read()
    quick = replace(snapshot, depth=Depth.QUICK, named_workloads=(name,)).knowing(
        first, read_live(reconciler.cluster, first)
    )

    def from_payload(read: Read) -> Answer | None:
        return payload if isinstance(read, Get) and read.ref == subject else None

    if payload and _if_well_formed(lambda: screening.settled(quick, from_payload, utc_now)):
        return Done()
    return reconciler.reconcile(quick)


def pods_changed(reconciler: Reconciler, snapshot: Snapshot, workload_name: str) -> Done:
    """The pod names its Workload, which is all that is left to find if the job is gone."""
    told = replace(snapshot, depth=Depth.QUICK, pods_changed=True, named_workloads=(workload_name,))
    return reconciler.reconcile(told)


def _if_well_formed(screen: Callable[[], Done | None]) -> Done | None:
    # Any pod can send a payload, and no API server has validated it. A malformed one shows nothing.
    with suppress(ValueError, TypeError, LookupError, AttributeError):
        return screen()
    return None
