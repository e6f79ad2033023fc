"""A Spark driver pod as a job in its own right, whether spark-submit or an operator made it."""

from usher_core.kinds.driver.pod import DriverPod

__all__ = ["DriverPod"]
