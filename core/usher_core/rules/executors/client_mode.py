"""Queues executors whose driver Usher does not queue, as in a notebook. Their session has no Workload."""

from collections.abc import Iterable
from datetime import datetime

from usher_core.model import names, spark_settings
from usher_core.model.names import Reason
from usher_core.model.notice import Notice
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, Ref
from usher_core.rules.executors.ungating import Obstacle
from usher_core.rules.records.block import Block
from usher_core.rules.reporting import events
from usher_core.rules.snapshot import ExecutorReads
from usher_core.rules.steps import Announce
from usher_core.rules.workload import evictions, priority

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


def queue_and_priority(snapshot: ExecutorReads, pod: Pod) -> tuple[str, int]:
    """Return the queue and priority that the labels of the pod, or of a survivor's driver, give.

    May raise Obstacle.
    """
    if not pod.has_no_queued_driver and (driver := _queued_driver(snapshot, pod)):
        labels = {
            names.QUEUE_LABEL: _queue_of(driver),
            names.PRIORITY_CLASS_LABEL: driver.labels.get(names.PRIORITY_CLASS_LABEL, ""),
        }
        pod = pod.model_copy(update={"metadata": pod.metadata.model_copy(update={"labels": labels})})
    if not pod.queue:
        remedy = f"Set spark.kubernetes.executor.label.{names.QUEUE_LABEL}"
        raise Obstacle(pod, Notice(Reason.SCHEDULING_FAILURE, "It names no queue", remedy))
    resolved = priority.of_pod(snapshot, pod)
    if isinstance(resolved, Notice):
        raise Obstacle(pod, resolved)
    return pod.queue, resolved.value or 0


def survivors(snapshot: ExecutorReads, waiting: Iterable[Pod]) -> list[Pod]:
    """Return the executors whose driver runs on although their job has no Workload.

    A job that outlived an uninstall goes on making gated executors. They are charged as in client mode, in
    the queue that the driver was started in.
    """
    return [pod for pod in waiting if _queued_driver(snapshot, pod)]


def settings_warning(pod: Pod, now: datetime) -> Announce:
    """Return the Warning about the settings that the pod's session needs."""
    return events.announce(*_subject(pod), _SETTINGS_NEEDED, now, type_="Warning")


def preemption_event(snapshot: ExecutorReads, pod: Pod, block: Block, now: datetime) -> Announce | None:
    """Return the Event for a preempted block. There is one for each minute and preemptor."""
    if not evictions.was_preempted(block.workload):
        return None
    preemptor = evictions.look_up(snapshot, block.workload)
    notice = Notice(
        Reason.EXECUTORS_PREEMPTED, f"Executors of this Spark session were preempted for {preemptor}"
    )
    return events.announce(*_subject(pod), notice, now, occasion=f"{now:%Y%m%d%H%M}")


def _queued_driver(snapshot: ExecutorReads, pod: Pod) -> Pod | None:
    drivers = snapshot.drivers_of(pod) or ()
    return next((each for each in drivers if each.live and not each.gated and _queue_of(each)), None)


def _queue_of(driver: Pod) -> str:
    return driver.labels.get(names.LOCAL_QUEUE_LABEL) or driver.queue


def _subject(pod: Pod) -> tuple[Ref, str]:
    """Return the pod on which the session's owner would look for Events, and its UID."""
    owner = pod.driver_reference
    return (
        (Ref(PODS, pod.metadata.namespace, owner.name), owner.uid) if owner else (pod.ref, pod.metadata.uid)
    )
