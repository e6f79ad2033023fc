"""From an event to the elastic executors that it bears on, by requests that do not grow with the job."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from usher_core.client.cluster import PAGE_SIZE, Cluster
from usher_core.engine.pod_events import ALWAYS, NEVER, PodEvent
from usher_core.engine.reconcile import MAX_SECONDS, Reconciler
from usher_core.model import errors, names
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS, Ref, is_label_value, is_object_name
from usher_core.model.selector import ALL, USHERS_WORKLOADS, Selector
from usher_core.model.view import Object
from usher_core.model.workload import Workload, owner_key
from usher_core.rules.records.guarantee import Guarantee, extras_not_at, is_promoted, may_wait_for_slots
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_core.rules.steps import Done

# An extra that is tried for a free place may turn out to be terminating.
_SPARE_CANDIDATES = 10


def of_pod(pod: Pod) -> ExecutorSnapshot:
    return ExecutorSnapshot(pod.ref, pod.guarantee_name, (pod.extra_name,), reported=pod)


def of_extra(extra: Object) -> ExecutorSnapshot:
    metadata = extra.metadata
    ref = Ref(PODS, metadata.namespace, metadata.annotations.get(names.POD_ANNOTATION, ""))
    return ExecutorSnapshot(ref, metadata.labels[names.GUARANTEE_LABEL], (extra.name,))


def of_deleted_pod(cluster: Cluster, pod: Ref) -> list[ExecutorSnapshot]:
    """For an event that carries only its name. A place that it held is left to the sweep."""
    selector = USHERS_WORKLOADS.equals(names.OWNER_LABEL, owner_key(pod)).has(names.GUARANTEE_LABEL)
    return list(_extras(cluster, pod.namespace, selector))


def bears_on_job(cluster: Cluster, event: PodEvent) -> bool:
    pod = event.pod
    if not (
        event.may_bear_on_job and is_label_value(pod.guarantee_name) and is_object_name(pod.guarantee_name)
    ):
        return event.may_bear_on_job
    guarantee = _live(cluster, Ref(WORKLOADS, pod.ref.namespace, pod.guarantee_name))
    enough = event.bears_on_job_below(guarantee)
    if enough in (NEVER, ALWAYS):
        return enough == ALWAYS
    if guarantee and enough > 1 and _has_enough_extras(cluster, guarantee, pod):
        return False
    selector, running = ALL.equals(names.GUARANTEE_LABEL, pod.guarantee_name), _in_phase("Running")
    return not cluster.has_at_least(enough, PODS, pod.ref.namespace, selector, running)


def follow(reconciler: Reconciler, workload: Workload) -> Done:
    """Visits the executors that have to act on a job's Workload as an event shows it."""
    guarantee = Guarantee.of(workload)
    if guarantee is None or not is_label_value(workload.name):
        return Done()
    if guarantee.takes_executors and not guarantee.extras_are_due:
        return Done()
    if guarantee.takes_executors and not guarantee.is_settled:
        # The job's reconcile has just moved some extras to a new priority, and the others may follow now.
        guarantee = _live(reconciler.cluster, workload.ref) or guarantee
    return _visit(reconciler, _affected(reconciler.cluster, guarantee))


def refill(reconciler: Reconciler, deleted: Workload) -> Done:
    """Offer what a deleted extra leaves free to the others.

    When Spark drops many executors at once, those that were offered a free place may all have gone.
    """
    cluster, ref = reconciler.cluster, Ref(WORKLOADS, deleted.metadata.namespace, deleted.guarantee_name)
    if deleted.guarantee_name == names.NO_GUARANTEE:
        return _visit(reconciler, _next_of_session(cluster, deleted))
    guarantee = _live(cluster, ref) if is_object_name(ref.name) and is_label_value(ref.name) else None
    if not (guarantee and guarantee.takes_executors):
        return Done()
    for_slots = _candidates(cluster, guarantee) if guarantee.could_replace(deleted) else ()
    for_promotion = _to_promote(cluster, guarantee, fit_a_slot=False) if is_promoted(deleted) else ()
    return _visit(reconciler, chain(for_slots, for_promotion))


def wake_yielding(reconciler: Reconciler, waiting: Workload) -> Done:
    """Visit the executors that may have left their quota to this Workload's job."""
    key = waiting.annotation(names.EXTRAS_YIELD_ANNOTATION)
    if not (key and is_label_value(key)):
        return Done()
    cluster, selector = reconciler.cluster, ALL.equals(names.YIELDS_IN_LABEL, key)
    try:
        listed = list(cluster.pages(PODS, "", selector, metadata_only=True))
    except errors.Forbidden:
        listed = list(cluster.pages(PODS, waiting.metadata.namespace, selector, metadata_only=True))
    pods = (Pod.model_validate(each) for page in listed for each in page["items"] or ())
    return _visit(reconciler, _until_one_still_yields(cluster, pods))


def _until_one_still_yields(cluster: Cluster, pods: Iterable[Pod]) -> Iterator[ExecutorSnapshot]:
    """Yield each pod, but skip the rest of a job once one of its pods has found another reason to wait."""
    waiting = set()
    for pod in pods:
        flavors = pod.metadata.annotations.get(names.YIELDED_FLAVORS_ANNOTATION)
        if (job := (pod.metadata.namespace, pod.guarantee_name, pod.spark_app_id, flavors)) not in waiting:
            yield of_pod(pod)
            with suppress(errors.NotFound):
                latest = Pod.model_validate(cluster.get(pod.ref))
                waiting |= {job} if latest.yields and latest.gated and latest.live else set()


def _has_enough_extras(cluster: Cluster, guarantee: Guarantee, ended: Pod) -> bool:
    """Whether ready extras make up for its empty places. Counting its executors would read them all."""
    ref, wanted = guarantee.workload.ref, max(1, guarantee.free_slots + (ended.name in guarantee.slots))
    listed = cluster.list(WORKLOADS, ref.namespace, ALL.equals(names.GUARANTEE_LABEL, ref.name))
    extras = (each for each in map(Workload.model_validate, listed) if each.pod_name != ended.name)
    return len(list(islice(filter(guarantee.has_spare, extras), wanted))) == wanted


def _affected(cluster: Cluster, guarantee: Guarantee) -> Iterator[ExecutorSnapshot]:
    ref = guarantee.workload.ref
    selector = ALL.equals(names.GUARANTEE_LABEL, ref.name)
    if not guarantee.takes_executors:
        for page in cluster.pages(PODS, ref.namespace, selector, _in_phase("Pending"), metadata_only=True):
            yield from (of_pod(Pod.model_validate(pod)) for pod in page["items"] or ())
        return
    priorities = (guarantee.priority_for(has_quota=each) for each in (True, False))
    yield from _extras(cluster, ref.namespace, extras_not_at(ref.name, *priorities))
    yield from _candidates(cluster, guarantee)
    if guarantee.count < guarantee.granted:
        yield from _to_promote(cluster, guarantee, fit_a_slot=True)


def _to_promote(cluster: Cluster, guarantee: Guarantee, *, fit_a_slot: bool) -> Iterator[ExecutorSnapshot]:
    """Yield the extras to offer its free promotions to, those that run first."""
    if not (free := guarantee.free_promotions(fits_a_slot=fit_a_slot)):
        return
    ref = guarantee.workload.ref
    selector = ALL.equals(names.GUARANTEE_LABEL, ref.name).has(names.JOB_PRIORITY_LABEL)
    extras = map(Workload.model_validate, islice(cluster.list(WORKLOADS, ref.namespace, selector), PAGE_SIZE))
    ordered = sorted(
        extras, key=lambda each: (not fit_a_slot and guarantee.could_replace(each), not each.admitted)
    )
    yield from map(of_extra, ordered[: free + _SPARE_CANDIDATES])


def _next_of_session(cluster: Cluster, deleted: Workload) -> Iterator[ExecutorSnapshot]:
    """Yield the extras that could succeed a promoted one in client mode."""
    session = deleted.metadata.labels.get(names.JOB_UID_LABEL, "")
    if is_promoted(deleted) and session and is_label_value(session):
        selector = ALL.equals(names.JOB_UID_LABEL, session).has(names.JOB_PRIORITY_LABEL)
        listed = islice(cluster.list(WORKLOADS, deleted.metadata.namespace, selector), PAGE_SIZE)
        ordered = sorted(map(Workload.model_validate, listed), key=lambda each: not each.admitted)
        yield from map(of_extra, ordered[:_SPARE_CANDIDATES])


def _candidates(cluster: Cluster, guarantee: Guarantee) -> Iterator[ExecutorSnapshot]:
    """The extras to offer its free places to."""
    if not guarantee.free_slots:
        return
    ref = guarantee.workload.ref
    listed = cluster.list(WORKLOADS, ref.namespace, ALL.equals(names.GUARANTEE_LABEL, ref.name))
    extras = map(Workload.model_validate, listed)
    fitting = (e for e in extras if guarantee.could_replace(e) or may_wait_for_slots(e))
    candidates = list(islice(fitting, min(guarantee.free_slots, PAGE_SIZE) + _SPARE_CANDIDATES))
    latest = _live(cluster, ref) if candidates else None
    # One that runs comes first: it has work to lose, and the quota that it frees goes by priority.
    for extra in sorted(candidates, key=lambda extra: not extra.admitted):
        # One that has a place already was left half-way, by an earlier delivery of this event.
        if latest and latest.takes_executors and (latest.free_slots or extra.pod_name in latest.slots):
            yield of_extra(extra)
            latest = _live(cluster, ref)


def _visit(reconciler: Reconciler, executors: Iterable[ExecutorSnapshot]) -> Done:
    deadline, result = time.monotonic() + MAX_SECONDS / 2, Done()
    for snapshot in executors:
        if time.monotonic() > deadline:
            return Done(look_again=True, detail="More of its executors are left to visit.")
        done = reconciler.reconcile(snapshot)
        result = done if done.look_again else result
    return result


def _extras(cluster: Cluster, namespace: str, selector: Selector) -> Iterator[ExecutorSnapshot]:
    return (of_extra(Object.model_validate(each)) for each in cluster.search(WORKLOADS, namespace, selector))


def _live(cluster: Cluster, workload: Ref) -> Guarantee | None:
    with suppress(errors.NotFound):
        return Guarantee.of(Workload.model_validate(cluster.get(workload)))
    return None


def _in_phase(phase: str) -> Selector:
    return ALL.equals("status.phase", phase)
