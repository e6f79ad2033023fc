"""The releases of Spark that changed how it reads the settings that size or place a pod."""

import re
from typing import TypeAlias

Version: TypeAlias = tuple[int, int]

NEWEST: Version = (4, 3)
FRACTIONAL_TASK_CPUS: Version = (4, 3)
IEC_UNITS: Version = (4, 2)
KEEPS_SHUFFLE_DATA_BY_DEFAULT: Version = (3, 4)
# The Kubernetes client of 3.2 drops a template's scheduling gates. Before that, nothing bounds pending pods.
ELASTIC_EXECUTORS: Version = (3, 3)

# The release that introduced each setting, by the start of its key. An older Spark ignores the setting.
_INTRODUCED: dict[str, Version] = {
    "spark.driver.minMemoryOverhead": (4, 0),
    "spark.executor.minMemoryOverhead": (4, 0),
    "spark.driver.memoryOverheadFactor": (3, 3),
    "spark.executor.memoryOverheadFactor": (3, 3),
    "spark.kubernetes.executor.node.selector.": (3, 3),
}
_VERSION = re.compile(r"\s*v?([0-9]{1,3})\.([0-9]{1,3})(?![0-9])")


def version_of(stated: object) -> Version:
    """Return the Spark version that a job states, or the newest if it states none or says `latest`."""
    match = _VERSION.match(stated) if isinstance(stated, str) else None
    return (int(match[1]), int(match[2])) if match else NEWEST


def unknown_to(version: Version) -> tuple[str, ...]:
    return tuple(key for key, introduced in _INTRODUCED.items() if version < introduced)
