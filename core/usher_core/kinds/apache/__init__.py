"""The adapters for SparkApplication and SparkCluster of spark.apache.org."""

from usher_core.model.kind import SuspendField

SUSPEND_FIELD = SuspendField(("spec", "suspend"))
STATE_PATH = ("status", "currentState", "currentStateSummary")
