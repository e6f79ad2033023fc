"""The pods that Spark on Kubernetes creates, derived from its settings alone. It knows no operator."""

from usher_core.kinds.spark.conf import DRIVER, EXECUTOR, Conf, Language
from usher_core.kinds.spark.guarantee import (
    Terms,
    elastic_settings,
    is_another_scheduler,
    max_failures,
    max_pending,
)
from usher_core.kinds.spark.readiness import ready
from usher_core.kinds.spark.submission import Submission, asked_by, beside, check_name, declared_in, pod_sets
from usher_core.kinds.spark.versions import version_of

__all__ = [
    "DRIVER",
    "EXECUTOR",
    "Conf",
    "Language",
    "Submission",
    "Terms",
    "asked_by",
    "beside",
    "check_name",
    "declared_in",
    "elastic_settings",
    "is_another_scheduler",
    "max_failures",
    "max_pending",
    "pod_sets",
    "ready",
    "version_of",
]
