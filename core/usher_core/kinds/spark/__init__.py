"""Derives the pods that Spark on Kubernetes creates from its settings alone, whatever the operator."""

from usher_core.kinds.spark.conf import DRIVER, EXECUTOR, Conf, Language
from usher_core.kinds.spark.elastic_settings import GRACE_PERIOD, elastic_settings
from usher_core.kinds.spark.guarantee import GANG_FIELDS, Terms, is_another_scheduler
from usher_core.kinds.spark.readiness import ready
from usher_core.kinds.spark.submission import Submission, asked_by, beside, check_name, declared_in, pod_sets
from usher_core.kinds.spark.versions import version_of

__all__ = [
    "DRIVER",
    "EXECUTOR",
    "GANG_FIELDS",
    "GRACE_PERIOD",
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
    "pod_sets",
    "ready",
    "version_of",
]
