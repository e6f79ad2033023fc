"""How many executor pods a job can have."""

from dataclasses import dataclass

from usher_core.kinds.spark import versions
from usher_core.kinds.spark.conf import MAX_INT, Conf
from usher_core.model.kind import InvalidJob

_INSTANCES = "spark.executor.instances"
_DYNAMIC = "spark.dynamicAllocation.enabled"
_MIN = "spark.dynamicAllocation.minExecutors"
_INITIAL = "spark.dynamicAllocation.initialExecutors"
_MAX = "spark.dynamicAllocation.maxExecutors"
_STREAMING = "spark.streaming.dynamicAllocation.enabled"
_STREAMING_MIN = "spark.streaming.dynamicAllocation.minExecutors"
_STREAMING_MAX = "spark.streaming.dynamicAllocation.maxExecutors"
_SHUFFLE_TRACKING = "spark.dynamicAllocation.shuffleTracking.enabled"
_DRIVER_MASTER = "spark.kubernetes.driver.master"
_DEFAULT_INSTANCES = 2

# Daemons that run in the driver's pod and never create a SparkContext.
_SERVERS = (
    "org.apache.spark.deploy.history.HistoryServer",
    "org.apache.spark.deploy.master.Master",
    "org.apache.spark.deploy.worker.Worker",
)


@dataclass(frozen=True)
class Executors:
    least: int
    most: int | None
    """The most executors, or None if dynamic allocation has no maximum."""
    reason: str
    """Where `most` comes from, or the setting that would give one."""
    least_reason: str = ""
    """Where `least` comes from. It is empty without dynamic allocation."""

    @property
    def dynamic(self) -> bool:
        return bool(self.least_reason)


def executors(conf: Conf, main_class: str) -> Executors:
    if reason := _why_no_pods(conf, main_class):
        return Executors(0, 0, reason)
    if conf.flag(_STREAMING):
        return _streaming(conf)
    return _dynamic(conf) if conf.flag(_DYNAMIC) else _static(conf)


def _why_no_pods(conf: Conf, main_class: str) -> str:
    if main_class in _SERVERS:
        return f"{main_class.rpartition('.')[2]} runs alone"
    master = conf.written("spark.master", "k8s")
    if master.startswith("local"):
        return "spark.master is local"
    if master.startswith("spark://") or master == "yarn":
        return "spark.master names a cluster that has its own workers"
    if not master.startswith("k8s"):
        raise InvalidJob(
            "spark.master names a cluster manager whose pods cannot be known.",
            "Remove it, or use a k8s://, spark:// or local master.",
        )
    if conf.text(_DRIVER_MASTER).startswith("local"):
        return f"{conf.name(_DRIVER_MASTER)} is local"
    return ""


def _static(conf: Conf) -> Executors:
    count = conf.integer(_INSTANCES, _DEFAULT_INSTANCES, least=1)
    return Executors(count, count, conf.origin(_INSTANCES))


def _streaming(conf: Conf) -> Executors:
    if conf.flag(_DYNAMIC):
        raise InvalidJob(f"Spark refuses {_STREAMING} together with {conf.name(_DYNAMIC)}.", "Keep one.")
    most, least = conf.integer(_STREAMING_MAX, MAX_INT, least=1), conf.integer(_STREAMING_MIN, 1, least=1)
    if least > most:
        raise conf.refusal(_STREAMING_MIN, f"above the {most} of {_STREAMING_MAX}.", "Lower it.")
    # Streaming starts with the static count, even outside those bounds, and scales only after some batches.
    initial = _static(conf)
    return Executors(
        min(least, initial.least),
        max(most, initial.least) if _STREAMING_MAX in conf else None,
        _STREAMING_MAX if most >= initial.least else initial.reason,
        conf.origin(_STREAMING_MIN) if least <= initial.least else initial.reason,
    )


def _dynamic(conf: Conf) -> Executors:
    most = conf.integer(_MAX, MAX_INT, least=1)
    for key in (_MIN, _INITIAL, _INSTANCES):
        if conf.integer(key, 0, least=0) > most:
            raise conf.refusal(
                key, f"above the {most} of {conf.name(_MAX)}, so Spark would not start.", "Lower it."
            )
    if not _keeps_shuffle_data(conf):
        raise InvalidJob(
            "Spark refuses dynamic allocation when nothing preserves shuffle data.",
            f"Set {conf.name(_SHUFFLE_TRACKING)} to 'true'.",
        )
    least = conf.integer(_MIN, 0, least=0)
    return Executors(least, most if _MAX in conf else None, conf.name(_MAX), conf.name(_MIN))


def _keeps_shuffle_data(conf: Conf) -> bool:
    by_default = conf.version >= versions.KEEPS_SHUFFLE_DATA_BY_DEFAULT
    return (
        conf.flag(_SHUFFLE_TRACKING, default=by_default)
        or conf.flag("spark.shuffle.service.enabled")
        or "spark.shuffle.sort.io.plugin.class" in conf
        or (
            conf.flag("spark.decommission.enabled")
            and conf.flag("spark.storage.decommission.shuffleBlocks.enabled", default=by_default)
        )
    )
