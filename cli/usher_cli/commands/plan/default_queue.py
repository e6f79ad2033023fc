"""What the admission policy does to a job that names no queue."""

from usher_cli.commands.plan.input_objects import InputObjects
from usher_cli.inspection.spark_pods import driver_of, drivers_queue
from usher_core.model import names
from usher_core.model.manifest import dig, with_value
from usher_core.model.resources import LOCAL_QUEUES, NAMESPACES, Ref
from usher_core.rules.job import Job


def with_default_queue(job: Job, inputs: InputObjects) -> Job:
    """Labelled and held, if its namespace has that queue."""
    if job.queue or not _has_default_queue(job, inputs) or queue_of_driver_pod(job, inputs):
        return job
    if job.progress.cancelled or not job.has_suspend_field:
        return job
    labelled = with_value(job.manifest, ("metadata", "labels", names.QUEUE_LABEL), names.DEFAULT_QUEUE)
    return Job(job.kind, job.kind.with_suspend(labelled, True))


def queue_of_driver_pod(job: Job, inputs: InputObjects) -> str:
    """Of an unlabelled job that the policy leaves as it is, so that its driver is queued in its place."""
    if _namespace_label(job, inputs, names.HOLD_LABEL) == names.HOLD_PODS:
        default = names.DEFAULT_QUEUE if _has_default_queue(job, inputs) and driver_of(job) else ""
        return drivers_queue(job) or default
    required = _namespace_label(job, inputs, names.QUEUEING_LABEL) == names.QUEUEING_REQUIRED
    return "" if required else drivers_queue(job)


def _has_default_queue(job: Job, inputs: InputObjects) -> bool:
    return isinstance(inputs.get(Ref(LOCAL_QUEUES, inputs.namespace_of(job), names.DEFAULT_QUEUE)), dict)


def _namespace_label(job: Job, inputs: InputObjects, key: str) -> object:
    return dig(inputs.get(Ref(NAMESPACES, "", inputs.namespace_of(job))), "metadata", "labels", key)
