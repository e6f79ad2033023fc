"""The memory of a Spark container: heap, overhead and, for executors, off-heap and Python memory."""

import re
from dataclasses import dataclass

from usher_core.kinds.spark.conf import DRIVER, EXECUTOR, MAX_INT, Conf, Language
from usher_core.model.kind import InvalidJob

_DEFAULT_HEAP = 1024
_DEFAULT_MIN_OVERHEAD = 384
# Spark needs a heap of one and a half times the 300 MiB that its memory manager sets aside.
_MIN_HEAP = 450
_XMX = re.compile(r"[0-9]+[kKmMgGtT]")


@dataclass(frozen=True)
class Part:
    mebibytes: int
    source: str


def memory_parts(conf: Conf, role: str, language: Language) -> list[Part]:
    heap = _heap(conf, role)
    # The driver builds its executors' pods, but the operator builds the driver's, with a Spark of its own.
    readers = (conf, conf.in_newest_spark()) if role == DRIVER else (conf,)
    overheads = (_overhead(reader, role, language, heap.mebibytes) for reader in readers)
    parts = [heap, max(overheads, key=lambda overhead: overhead.mebibytes)]
    if role == EXECUTOR:
        parts += [part for part in (_off_heap(conf), _python(conf, language)) if part.mebibytes]
    if sum(part.mebibytes for part in parts) <= 0:
        raise conf.refusal(f"spark.{role}.memoryOverhead", "which leaves the pod no memory.", "Raise it.")
    return parts


def _heap(conf: Conf, role: str) -> Part:
    key = f"spark.{role}.memory"
    if key not in conf:
        return Part(_DEFAULT_HEAP, f"heap ({conf.origin(key)})")
    heap = conf.mebibytes(key, _DEFAULT_HEAP)
    if conf.text(key).isdigit():
        raise conf.refusal(
            key, "which is MiB to the pod but bytes to the JVM.", "Add a unit, such as 'm' or 'g'."
        )
    # Only the driver's value reaches the JVM as written. An executor's is converted first.
    if role == DRIVER and not _XMX.fullmatch(conf.text(key)):
        raise conf.refusal(key, "which the JVM rejects as -Xmx.", f"Use k, m, g or t as the unit: '{heap}m'.")
    if heap < (1 if "spark.testing.reservedMemory" in conf else _MIN_HEAP):
        raise conf.refusal(key, f"but Spark does not start with less than {_MIN_HEAP}m.", "Raise it.")
    return Part(heap, f"heap ({conf.name(key)})")


def _overhead(conf: Conf, role: str, language: Language, heap: int) -> Part:
    factor = _overhead_factor(conf, role, language)
    least = conf.mebibytes(f"spark.{role}.minMemoryOverhead", _DEFAULT_MIN_OVERHEAD)
    key = f"spark.{role}.memoryOverhead"
    if key in conf:
        # Spark takes a negative overhead for the driver, and shrinks the pod by it.
        return Part(conf.mebibytes(key, 0, signed=role == DRIVER), f"overhead ({conf.name(key)})")
    # Floating point and truncation, as in Spark: exact arithmetic would differ by 1 MiB for some factors.
    share = min(int(factor * heap), MAX_INT)
    if share < least:
        return Part(least, f"overhead (the minimum, since {factor:g} of the heap is less)")
    return Part(share, f"overhead ({factor:g} of the heap)")


def _overhead_factor(conf: Conf, role: str, language: Language) -> float:
    shared = conf.number("spark.kubernetes.memoryOverheadFactor", 0.1 if language is Language.JVM else 0.4)
    key = f"spark.{role}.memoryOverheadFactor"
    if key not in conf:
        return shared
    factor = conf.number(key, 0)
    if factor == 0:
        overhead = conf.name(f"spark.{role}.memoryOverhead")
        raise conf.refusal(key, "but must be above 0.", f"Raise it, or set {overhead} instead.")
    return factor


def _off_heap(conf: Conf) -> Part:
    key = "spark.memory.offHeap.size"
    enabled = conf.flag("spark.memory.offHeap.enabled")
    size = conf.mebibytes(key, 0, unit=1) if enabled else 0
    if enabled and not size:
        raise InvalidJob(
            f"spark.memory.offHeap.enabled needs a {key} of at least 1 MiB, and a bare number counts bytes.",
            "Set a size such as '1g'.",
        )
    return Part(size, f"off-heap ({key})")


def _python(conf: Conf, language: Language) -> Part:
    key = "spark.executor.pyspark.memory"
    size = conf.mebibytes(key, 0)
    return Part(size if language is Language.PYTHON else 0, f"Python ({key})")
