"""Takes and frees the places of a guarantee. Each is a guarded write on the job's Workload."""

from datetime import datetime

from usher_core.model import names
from usher_core.model.pod import Pod
from usher_core.model.workload import Workload
from usher_core.rules.actions import Action
from usher_core.rules.executors import ungating
from usher_core.rules.guarantee import Guarantee
from usher_core.rules.places import Places
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_core.rules.steps import Write
from usher_core.rules.workload import usage, workload_writes


def take(snapshot: ExecutorSnapshot, pod: Pod, guarantee: Guarantee) -> Write | None:
    """For a gated pod. None if it has to be an extra."""
    if not _has_room_for(pod, guarantee):
        return _disclaim(pod, guarantee) or usage.note_oversize(guarantee, pod)
    try:
        ungate = ungating.into_place(snapshot, pod, guarantee)
    except ungating.Conflict:
        # A webhook has tied it to other nodes, for which Kueue may have another flavor.
        return _disclaim(pod, guarantee)
    return _claim(pod, guarantee) or ungate


def move(snapshot: ExecutorSnapshot, pod: Pod, extra: Workload, guarantee: Guarantee) -> Write | None:
    """For an ungated pod that has a Workload of its own, which it gives up if a place can cover it."""
    holds_place = pod.name in guarantee.places
    if holds_place and not pod.ungated_as_extra:
        return workload_writes.delete(extra)
    if not (extra.admitted and guarantee.takes_executors):
        return None
    if guarantee.could_replace(extra) and _has_room_for(pod, guarantee):
        return _claim(pod, guarantee) or workload_writes.delete(extra)
    if not holds_place:
        return None
    # One replica claimed a place for it while another ungated it on other nodes, or a new pod has its name.
    latest = snapshot.pod(after=guarantee.workload.name)
    return _vacate(pod.name, guarantee) if latest and latest.metadata.uid == pod.metadata.uid else None


def free(snapshot: ExecutorSnapshot, workload_name: str, now: datetime) -> Write | None:
    """For a pod that is gone or finished. The record of a run that is ending goes with that run."""
    guarantee, name = Guarantee.of(snapshot.workload(workload_name)), snapshot.ref.name
    if guarantee is None or not guarantee.takes_executors or name not in guarantee.places:
        return None
    # Read after the Workload, since the claim may be that of a new pod with the same name.
    pod = snapshot.pod(after=workload_name)
    if pod and pod.uses_quota(now):
        return None
    return _vacate(name, guarantee)


def _disclaim(pod: Pod, guarantee: Guarantee) -> Write | None:
    """For a gated pod that cannot use a place. An earlier pod of its name may have left one recorded."""
    if pod.name not in guarantee.places or guarantee.places.is_confirmed_for(pod):
        return None
    # The fence also fails if the name, and so perhaps the claim, is by now a later pod's.
    return ungating.fence(pod, guarantee.workload) or _vacate(pod.name, guarantee)


def _vacate(pod_name: str, guarantee: Guarantee) -> Write:
    return _record(Action.FREE_PLACE, guarantee, guarantee.places.without(pod_name))


def _has_room_for(pod: Pod, guarantee: Guarantee) -> bool:
    return (pod.name in guarantee.places or guarantee.free_places > 0) and guarantee.fits(pod)


def _claim(pod: Pod, guarantee: Guarantee) -> Write | None:
    if guarantee.places.is_confirmed_for(pod):
        return None
    return _record(Action.CLAIM_PLACE, guarantee, guarantee.places.claimed_by(pod))


def _record(action: Action, guarantee: Guarantee, places: Places) -> Write:
    return workload_writes.annotate(action, guarantee.workload, {names.PLACES_ANNOTATION: str(places)})
