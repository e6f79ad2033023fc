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
from usher_core.rules.workload import workload_writes


def take(snapshot: ExecutorSnapshot, pod: Pod, guarantee: Guarantee) -> Write | None:
    """For a gated pod. None if it has to be an extra."""
    if not _has_room_for(pod, guarantee):
        return None
    try:
        ungate = ungating.into_place(snapshot, pod, guarantee)
    except ungating.Conflict:
        # A webhook has tied it to other nodes, for which Kueue may have another flavor.
        return None
    return _claim(pod, guarantee) or ungate


def move(pod: Pod, extra: Workload, guarantee: Guarantee) -> Write | None:
    """For an ungated pod that has a Workload of its own, which it gives up if a place can cover it."""
    holds_place = pod.name in guarantee.places
    if holds_place and not pod.ungated_as_extra:
        return workload_writes.delete(extra)
    if not (extra.admitted and guarantee.takes_executors):
        return None
    if guarantee.could_replace(extra) and _has_room_for(pod, guarantee):
        return _claim(pod, guarantee) or workload_writes.delete(extra)
    # One replica claimed a place for it, while another ungated it on other nodes.
    return _record(Action.FREE_PLACE, guarantee, guarantee.places.without(pod.name)) if holds_place else None


def free(snapshot: ExecutorSnapshot, workload_name: str, now: datetime) -> Write | None:
    """For a pod that is gone or finished. The record of a run that is ending goes with that run."""
    guarantee, name = Guarantee.of(snapshot.workload(workload_name)), snapshot.ref.name
    if guarantee is None or not guarantee.takes_executors or name not in guarantee.places:
        return None
    # Read after the Workload, since the claim may be that of a new pod with the same name.
    pod = snapshot.pod(after=workload_name)
    if pod and pod.uses_quota(now):
        return None
    return _record(Action.FREE_PLACE, guarantee, guarantee.places.without(name))


def _has_room_for(pod: Pod, guarantee: Guarantee) -> bool:
    return (pod.name in guarantee.places or guarantee.free_places > 0) and guarantee.fits(pod)


def _claim(pod: Pod, guarantee: Guarantee) -> Write | None:
    if guarantee.places.is_confirmed_for(pod):
        return None
    return _record(Action.CLAIM_PLACE, guarantee, guarantee.places.claimed_by(pod))


def _record(action: Action, guarantee: Guarantee, places: Places) -> Write:
    return workload_writes.annotate(action, guarantee.workload, {names.PLACES_ANNOTATION: str(places)})
