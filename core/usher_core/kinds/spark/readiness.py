"""Whether a Spark job has the pods that it needs. Kueue evicts a job that lacks them for too long."""

from collections.abc import Callable, Sequence

from usher_core.kinds.spark.conf import DRIVER, EXECUTOR
from usher_core.kinds.spark.executors import executors
from usher_core.kinds.spark.guarantee import needed
from usher_core.kinds.spark.submission import Submission
from usher_core.model.kind import InvalidJob
from usher_core.model.names import SPARK_ROLE_LABEL
from usher_core.model.pod import Pod


def ready(submit: Callable[[], Submission], pods: Sequence[Pod], *, executors_ran: bool) -> bool:
    """Return whether the driver and enough executors run. `submit` reads the job, or raises InvalidJob.

    A job that cannot be read or sized needs only its driver, so that a stricter rule never gets running work
    evicted.
    """
    drivers = _of_role(pods, DRIVER)
    if not any(pod.ready for pod in drivers):
        return any(pod.succeeded for pod in drivers)
    if executors_ran and not any(pod.live for pod in _of_role(pods, EXECUTOR)):
        # Spark replaces a lost executor within seconds, so the driver has stopped its SparkContext
        # and works on alone.
        return True
    try:
        return _enough_executors(submit(), _of_role(pods, EXECUTOR))
    except InvalidJob:
        return True


def _enough_executors(submission: Submission, pods: Sequence[Pod]) -> bool:
    least = needed(executors(submission.conf, submission.main_class), submission.terms)
    if not least:
        return True
    # Executors exit with success when the driver stops its SparkContext and carries on alone.
    working = sum(pod.ready or pod.succeeded for pod in pods)
    return working > 0 and working + _pending_replacements(pods) >= least


def _pending_replacements(pods: Sequence[Pod]) -> int:
    """Count the pending executors that replace lost ones, which leave gaps in Spark's numbering from 1."""
    alive = [pod for pod in pods if (pod.succeeded or not pod.ended) and not pod.terminating]
    lost = max(map(_number, alive), default=0) - len(alive)
    return min(max(lost, 0), sum(pod.status.phase == "Pending" for pod in alive))


def _number(executor: Pod) -> int:
    number = executor.labels.get("spark-exec-id", "")
    return int(number) if number.isdecimal() and len(number) <= 10 else 0


def _of_role(pods: Sequence[Pod], role: str) -> list[Pod]:
    return [pod for pod in pods if pod.labels.get(SPARK_ROLE_LABEL) == role]
