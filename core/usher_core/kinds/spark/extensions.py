"""Refuses the settings that hand a pod to code whose effect on its size cannot be known."""

from usher_core.kinds.spark.conf import DRIVER, EXECUTOR, Conf
from usher_core.model.kind import InvalidJob

ALLOCATOR = "spark.kubernetes.allocation.pods.allocator"

_FEATURES = "org.apache.spark.deploy.k8s.features."
_VOLCANO_STEP = f"{_FEATURES}VolcanoFeatureStep"
_ESSENTIAL_STEPS = {
    # The second step carries the executors' template, and with it their placement, to the driver.
    DRIVER: {f"{_FEATURES}BasicDriverFeatureStep", f"{_FEATURES}PodTemplateConfigMapStep"},
    EXECUTOR: {f"{_FEATURES}BasicExecutorFeatureStep"},
}
_ALLOCATORS = ("direct", "statefulset", "deployment")
_RESIZE_PLUGIN = "org.apache.spark.scheduler.cluster.k8s.ExecutorResizePlugin"


def check_extensions(conf: Conf, role: str) -> None:
    added = _added_steps(role)
    if set(conf.items(added)) - {_VOLCANO_STEP}:
        raise InvalidJob(
            f"{added} runs custom code that may change the pod, so its size cannot be known.",
            "Remove it, and make the change in the pod template.",
        )
    excluded = f"spark.kubernetes.{role}.pod.excludedFeatureSteps"
    if essential := sorted(set(conf.items(excluded)) & _ESSENTIAL_STEPS[role]):
        raise InvalidJob(
            f"{excluded} lists {essential[0]}, which sizes or places pods.", "Remove it from the list."
        )
    if role == EXECUTOR:
        _check_allocation(conf)


def uses_volcano(conf: Conf, role: str) -> bool:
    return _VOLCANO_STEP in conf.items(_added_steps(role))


def _added_steps(role: str) -> str:
    return f"spark.kubernetes.{role}.pod.featureSteps"


def _check_allocation(conf: Conf) -> None:
    if conf.text(ALLOCATOR, "direct") not in _ALLOCATORS:
        raise InvalidJob(
            f"{ALLOCATOR} names custom code, whose pods cannot be known.",
            f"Use one of {', '.join(_ALLOCATORS)}.",
        )
    for plugins in ("spark.plugins", "spark.plugins.defaultList"):
        if _RESIZE_PLUGIN in conf.items(plugins):
            raise InvalidJob(
                f"ExecutorResizePlugin in {plugins} raises the memory requests of running executors beyond "
                "their quota.",
                f"Remove it, and set {conf.name('spark.executor.memoryOverhead')} to what they need.",
            )
