"""The settings that an elastic start adds to a job. A value that the job has set always stays."""

from usher_core.kinds.pod_template import objects_at
from usher_core.kinds.spark.conf import EXECUTOR, MAX_INT, Conf
from usher_core.kinds.spark.submission import split_containers
from usher_core.model import spark_settings as keys
from usher_core.model.kind import Placement
from usher_core.model.manifest import Manifest, dig
from usher_core.model.pod import MAX_GRACE_SECONDS

GRACE_PERIOD = "spark.kubernetes.executor.terminationGracePeriodSeconds"
MAX_PENDING_PER_PROFILE = "spark.kubernetes.allocation.maxPendingPodsPerRp"

_DEFAULT_GRACE_SECONDS = 30
_SECONDS_TO_EXIT = 5
_SHORTEST_WINDOW_SECONDS, _WINDOW_SECONDS_PER_EXECUTOR = 60, 10


def elastic_settings(conf: Conf, placement: Placement, pod: Manifest) -> dict[str, str]:
    """Return the settings to add, which are none unless the executors are gated. May raise InvalidJob.

    `pod` is the spec of the executors' template, with a `lifecycle` if an operator puts one over Spark's.
    """
    if placement.guaranteed_count is None:
        return {}
    wanted = {
        keys.MAX_PENDING: str(_max_pending(conf, placement)),
        **_failure_limit(conf, placement),
        # For decommissioning, Spark would replace the hooks of the template's container with its own.
        **({} if _has_own_hooks(conf, pod) else keys.DECOMMISSIONING | _decommission_on_sigterm(conf, pod)),
        **keys.RETRIES,
    }
    return {key: value for key, value in wanted.items() if key not in conf}


def _has_own_hooks(conf: Conf, pod: Manifest) -> bool:
    """Whether the template gives Spark's container hooks that the pod gets only without decommissioning."""
    container, _ = split_containers(objects_at(pod, "containers"), conf, EXECUTOR)
    return bool(container.get("lifecycle")) and not pod.get("lifecycle") and keys.DECOMMISSION not in conf


def _max_pending(conf: Conf, placement: Placement) -> int:
    """Return the bound on waiting pods, without which Spark would leave a gated pod for every task."""
    wanted = max((placement.guaranteed_count or 0) + keys.EXTRA_PENDING_PODS, placement.likely)
    bound = min(wanted, placement.max_waiting or MAX_INT)
    # Spark does not start if the bound for one resource profile is above the overall one.
    return max(bound, conf.integer(MAX_PENDING_PER_PROFILE, 1, least=1))


def _failure_limit(conf: Conf, placement: Placement) -> dict[str, str]:
    """Give Spark's limit on failed executors a window, so that those preempted as they start do not add up.

    The limit itself is left to Spark, which derives it from the count that the program really sets. It is
    twice the maximum, so the window grows with that, and a steady run of refused pods still reaches it.
    """
    if keys.MAX_FAILURES in conf:
        return {}
    if placement.may_fill_resource_quota:
        # A full ResourceQuota refuses a healthy job's pods, and Spark 4.3 counts each refusal as a failure.
        return {keys.MAX_FAILURES: str(MAX_INT)}
    seconds = max(_SHORTEST_WINDOW_SECONDS, _WINDOW_SECONDS_PER_EXECUTOR * (placement.most or 0))
    return {keys.FAILURE_WINDOW: f"{seconds}s"}


def _decommission_on_sigterm(conf: Conf, pod: Manifest) -> dict[str, str]:
    """Have the kubelet's SIGTERM start the decommissioning, so that the image needs no script.

    An official image's script would send a signal that is then no longer handled, so it is replaced.
    A job that has set up decommissioning for itself keeps its own way.
    """
    if dig(pod, "lifecycle", "preStop") or any(
        k in conf for k in (keys.DECOMMISSION, keys.SIGNAL, keys.SCRIPT)
    ):
        return {}
    # The driver ends an executor whose task outlasts the grace period. Spark would take the kubelet's
    # SIGKILL for a lack of memory, and from 4.2 give every later executor only one task.
    stated = [pod.get("terminationGracePeriodSeconds"), conf.seconds(GRACE_PERIOD)]
    grace = min((each for each in stated if isinstance(each, int)), default=None)
    timeout = max(
        1, min(MAX_GRACE_SECONDS, _DEFAULT_GRACE_SECONDS if grace is None else grace) - _SECONDS_TO_EXIT
    )
    # From 4.1, Spark's own setting replaces the template's grace period, even where it is left unset.
    period = {} if grace is None else {GRACE_PERIOD: f"{grace}s"}
    return {keys.SIGNAL: "TERM", keys.SCRIPT: "/bin/true", keys.KILL_TIMEOUT: f"{timeout}s", **period}
