"""Queues executors whose driver Usher does not queue, as in a notebook. Their session has no Workload."""

from dataclasses import replace
from datetime import datetime

from usher_core.model import names, spark_settings
from usher_core.model.manifest import digest
from usher_core.model.names import Reason
from usher_core.model.notice import Notice
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS, Ref, is_label_value
from usher_core.model.selector import ALL
from usher_core.model.view import Object
from usher_core.model.workload import Workload
from usher_core.rules.executors import ungating
from usher_core.rules.records.guarantee import Queueing, is_promoted, labelled_priority
from usher_core.rules.reporting import events
from usher_core.rules.snapshot import ExecutorSnapshot
from usher_core.rules.steps import Announce, Find
from usher_core.rules.workload import evictions, priority

PROMOTED_PER_SESSION = 4
"""How many extras of a session are promoted: the default guarantee of a job whose pods are alike."""

_DRIVER_SETTINGS = {
    spark_settings.MAX_PENDING: str(spark_settings.EXTRA_PENDING_PODS),
    # Only Spark's own count ends a crash loop here, so the window is long enough for one executor to fill it.
    spark_settings.FAILURE_WINDOW: "10m",
    **spark_settings.RETRIES,
}
_SETTINGS_NEEDED = Notice(
    Reason.CLIENT_MODE_SETTINGS,
    "Kueue may preempt this Spark session's executors, and Usher cannot prepare a driver in client mode",
    f"Unless the session has them, set {', '.join(map('='.join, _DRIVER_SETTINGS.items()))}",
)


def queueing(snapshot: ExecutorSnapshot, pod: Pod, extra: Workload | None) -> Queueing:
    """Return the queue and priority that the pod's labels give, resolved only once. May raise Obstacle."""
    if not pod.queue:
        remedy = f"Set spark.kubernetes.executor.label.{names.QUEUE_LABEL}"
        raise ungating.Obstacle(Notice(Reason.SCHEDULING_FAILURE, "It names no queue", remedy))
    value = labelled_priority(extra) if extra else _resolve(snapshot, pod)
    own = Queueing(pod.guarantee_name, pod.queue, value, pod.metadata.annotations, _session(pod))
    is_among_first = (extra and is_promoted(extra)) or len(_promoted(snapshot, pod)) < PROMOTED_PER_SESSION
    return replace(own, promoted=bool(is_among_first))


def settings_warning(snapshot: ExecutorSnapshot, pod: Pod, now: datetime) -> Announce | None:
    """Return the Warning about the settings that a session needs, if this is its first executor."""
    if _promoted(snapshot, pod):
        return None
    return events.announce(*_subject(pod), _SETTINGS_NEEDED, now, type_="Warning")


def preemption_event(snapshot: ExecutorSnapshot, pod: Pod, extra: Workload, now: datetime) -> Announce | None:
    """Return the Event for a preempted executor. There is one for each minute and preemptor."""
    if not evictions.was_preempted(extra):
        return None
    cause = f"Executors of this Spark session were preempted for {evictions.look_up(snapshot, extra)}"
    notice = Notice(Reason.EXECUTORS_PREEMPTED, cause)
    return events.announce(*_subject(pod), notice, now, occasion=f"{now:%Y%m%d%H%M}")


def _resolve(snapshot: ExecutorSnapshot, pod: Pod) -> int:
    resolved = priority.of_pod(snapshot, pod)
    if isinstance(resolved, Notice):
        raise ungating.Obstacle(resolved)
    return resolved.value or 0


def _promoted(snapshot: ExecutorSnapshot, pod: Pod) -> tuple[Object, ...]:
    """List the session's promoted extras. Two replicas at once can promote one too many."""
    selector = ALL.equals(names.JOB_UID_LABEL, _session(pod)).has(names.PROMOTED_PRIORITY_LABEL)
    namespace = snapshot.ref.namespace
    return snapshot.require_all(
        Find(WORKLOADS, Object.model_validate, namespace, selector, shared_from=PROMOTED_PER_SESSION)
    )


def _session(pod: Pod) -> str:
    """Return the ID that stands in for a job's UID: the driver pod's UID, or a hash of Spark's app ID."""
    owner = pod.driver_reference
    return owner.uid if owner and is_label_value(owner.uid) else digest(pod.spark_app_id)


def _subject(pod: Pod) -> tuple[Ref, str]:
    """Return the pod on which the session's owner would look for Events, and its UID."""
    owner = pod.driver_reference
    return (
        (Ref(PODS, pod.metadata.namespace, owner.name), owner.uid) if owner else (pod.ref, pod.metadata.uid)
    )
