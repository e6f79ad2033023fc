"""Finds the executors that have to act on a change to a Workload, by lists that do not grow with the job.

The searches are generators, and some read again after each executor, which the caller has reconciled by then.
"""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from usher_core.client.cluster import PAGE_SIZE, Cluster
from usher_core.engine.owners import executor_from_pod, executor_from_workload
from usher_core.model import errors, names
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS, Ref, is_label_value, is_object_name
from usher_core.model.selector import ALL, USHERS_WORKLOADS, Selector
from usher_core.model.view import Object
from usher_core.model.workload import Workload, owner_key
from usher_core.rules.records.guarantee import Guarantee, extras_not_at, is_promoted, may_wait_for_slots
from usher_core.rules.snapshot import ExecutorSnapshot

# A few more extras are tried than there are free slots, since some may turn out to be terminating.
_SPARE_CANDIDATES = 10


def live_guarantee(cluster: Cluster, namespace: str, name: str) -> Guarantee | None:
    """Read the guarantee of that name. The name may come from a label, and so be any text."""
    with suppress(errors.NotFound):
        if is_label_value(name) and is_object_name(name):
            return Guarantee.of(Workload.model_validate(cluster.get(Ref(WORKLOADS, namespace, name))))
    return None


def after_job_change(cluster: Cluster, workload: Workload) -> Iterator[ExecutorSnapshot]:
    """Yield the executors that have to act on a job's Workload, as its event shows it."""
    guarantee, (namespace, name) = Guarantee.of(workload), (workload.metadata.namespace, workload.name)
    if guarantee is None or not is_label_value(name):
        return
    if guarantee.takes_executors and not guarantee.extras_are_due:
        return
    if guarantee.takes_executors and not guarantee.is_settled:
        # The job's reconcile has just moved some extras to a new priority, and the others may follow now.
        guarantee = live_guarantee(cluster, namespace, name) or guarantee
    if not guarantee.takes_executors:
        yield from map(executor_from_pod, _pods(cluster, namespace, _of(name), _in_phase("Pending")))
        return
    priorities = (guarantee.priority_for(has_quota=each) for each in (True, False))
    yield from _extras(cluster, namespace, extras_not_at(name, *priorities))
    yield from _for_free_slots(cluster, guarantee)
    if guarantee.count < guarantee.granted:
        yield from _for_promotion(cluster, guarantee, fit_a_slot=True)


def after_extra_deletion(cluster: Cluster, deleted: Workload) -> Iterator[ExecutorSnapshot]:
    """Yield the extras that could take the slot or the promotion that a deleted one leaves free.

    When Spark drops many executors at once, those that were offered a free slot may all have gone.
    """
    if deleted.guarantee_name == names.NO_GUARANTEE:
        yield from _next_of_session(cluster, deleted)
        return
    guarantee = live_guarantee(cluster, deleted.metadata.namespace, deleted.guarantee_name)
    if guarantee and guarantee.takes_executors and guarantee.could_replace(deleted):
        yield from _for_free_slots(cluster, guarantee)
    if guarantee and guarantee.takes_executors and is_promoted(deleted):
        yield from _for_promotion(cluster, guarantee, fit_a_slot=False)


def after_pod_deletion(cluster: Cluster, pod: Ref) -> list[ExecutorSnapshot]:
    """Return the executor that a deleted pod was, if it was an extra. A slot is left to the sweep."""
    selector = USHERS_WORKLOADS.equals(names.OWNER_LABEL, owner_key(pod)).has(names.GUARANTEE_LABEL)
    return list(_extras(cluster, pod.namespace, selector))


def yielding_to(cluster: Cluster, waiting: Workload) -> Iterator[ExecutorSnapshot]:
    """Yield the executors that may have left their quota to this Workload's job.

    Once one pod of a job has found another reason to wait, the rest of that job is skipped.
    """
    key = waiting.annotation(names.EXTRAS_YIELD_ANNOTATION)
    if not (key and is_label_value(key)):
        return
    selector, still_waiting = ALL.equals(names.YIELDS_IN_LABEL, key), set()
    try:
        pods = list(_pods(cluster, "", selector))
    except errors.Forbidden:
        pods = list(_pods(cluster, waiting.metadata.namespace, selector))
    for pod in pods:
        flavors = pod.metadata.annotations.get(names.YIELDED_FLAVORS_ANNOTATION)
        if (
            job := (pod.metadata.namespace, pod.guarantee_name, pod.spark_app_id, flavors)
        ) not in still_waiting:
            yield executor_from_pod(pod)
            with suppress(errors.NotFound):
                latest = Pod.model_validate(cluster.get(pod.ref))
                still_waiting |= {job} if latest.yields and latest.gated and latest.live else set()


def enough_still_run(cluster: Cluster, guarantee: Guarantee, ended: Pod) -> bool:
    """Return whether as many executors run as are guaranteed, although this one has ended."""
    namespace, own = ended.ref.namespace, _of(guarantee.workload.name)
    if guarantee.count > 1:
        # Ready extras may make up for the empty slots, which spares counting every executor.
        empty = max(1, guarantee.free_slots + (ended.name in guarantee.slots))
        extras = (each for each in _workloads(cluster, namespace, own) if each.pod_name != ended.name)
        if len(list(islice(filter(guarantee.has_spare, extras), empty))) == empty:
            return True
    return cluster.has_at_least(max(1, guarantee.count), PODS, namespace, own, _in_phase("Running"))


def _for_free_slots(cluster: Cluster, guarantee: Guarantee) -> Iterator[ExecutorSnapshot]:
    if not guarantee.free_slots:
        return
    ref = guarantee.workload.ref
    extras = _workloads(cluster, ref.namespace, _of(ref.name))
    fitting = (each for each in extras if guarantee.could_replace(each) or may_wait_for_slots(each))
    candidates = list(islice(fitting, min(guarantee.free_slots, PAGE_SIZE) + _SPARE_CANDIDATES))
    latest = live_guarantee(cluster, ref.namespace, ref.name) if candidates else None
    # A running extra comes first. It has work to lose, and the quota that it frees goes by priority.
    for extra in sorted(candidates, key=lambda extra: not extra.admitted):
        # An extra that has a slot already was left half-way, by an earlier delivery of this event.
        if latest and latest.takes_executors and (latest.free_slots or extra.pod_name in latest.slots):
            yield executor_from_workload(extra)
            latest = live_guarantee(cluster, ref.namespace, ref.name)


def _for_promotion(cluster: Cluster, guarantee: Guarantee, *, fit_a_slot: bool) -> Iterator[ExecutorSnapshot]:
    if not (free := guarantee.free_promotions(fits_a_slot=fit_a_slot)):
        return
    ref = guarantee.workload.ref
    extras = islice(
        _workloads(cluster, ref.namespace, _of(ref.name).has(names.JOB_PRIORITY_LABEL)), PAGE_SIZE
    )
    ordered = sorted(
        extras, key=lambda each: (not fit_a_slot and guarantee.could_replace(each), not each.admitted)
    )
    yield from map(executor_from_workload, ordered[: free + _SPARE_CANDIDATES])


def _next_of_session(cluster: Cluster, deleted: Workload) -> Iterator[ExecutorSnapshot]:
    """Yield the extras that could succeed a promoted one in client mode."""
    session = deleted.metadata.labels.get(names.JOB_UID_LABEL, "")
    if is_promoted(deleted) and session and is_label_value(session):
        selector = ALL.equals(names.JOB_UID_LABEL, session).has(names.JOB_PRIORITY_LABEL)
        extras = islice(_workloads(cluster, deleted.metadata.namespace, selector), PAGE_SIZE)
        yield from map(
            executor_from_workload, sorted(extras, key=lambda each: not each.admitted)[:_SPARE_CANDIDATES]
        )


def _extras(cluster: Cluster, namespace: str, selector: Selector) -> Iterator[ExecutorSnapshot]:
    return (
        executor_from_workload(Object.model_validate(each))
        for each in cluster.search(WORKLOADS, namespace, selector)
    )


def _workloads(cluster: Cluster, namespace: str, selector: Selector) -> Iterator[Workload]:
    return map(Workload.model_validate, cluster.list(WORKLOADS, namespace, selector))


def _pods(cluster: Cluster, namespace: str, selector: Selector, fields: Selector = ALL) -> Iterator[Pod]:
    """Yield the matching pods, with their metadata only."""
    for page in cluster.pages(PODS, namespace, selector, fields, metadata_only=True):
        yield from map(Pod.model_validate, page["items"] or ())


def _of(guarantee_name: str) -> Selector:
    return ALL.equals(names.GUARANTEE_LABEL, guarantee_name)


def _in_phase(phase: str) -> Selector:
    return ALL.equals("status.phase", phase)
