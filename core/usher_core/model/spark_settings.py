"""The Spark settings that let a job lose an executor without failing.

An elastic start adds them all. In client mode Usher cannot reach the driver, so the admission policy gives
the executors their part, and a Warning names the driver's.
"""

MAX_PENDING = "spark.kubernetes.allocation.maxPendingPods"
MAX_FAILURES = "spark.executor.maxNumFailures"
FAILURE_WINDOW = "spark.executor.failuresValidityInterval"
DECOMMISSION = "spark.decommission.enabled"
SIGNAL = "spark.executor.decommission.signal"
SCRIPT = "spark.kubernetes.decommission.script"
KILL_TIMEOUT = "spark.executor.decommission.forceKillTimeout"

EXTRA_PENDING_PODS = 50
"""How many pods may wait beyond the guarantee. Spark counts those that wait for a node too."""
MOST_PENDING_PODS = 200
"""How many may wait where the job's share of its queue is that large. They still fit one page of a list."""

DECOMMISSIONING = {
    DECOMMISSION: "true",
    "spark.storage.decommission.enabled": "true",
    "spark.storage.decommission.shuffleBlocks.enabled": "true",
    "spark.storage.decommission.rddBlocks.enabled": "true",
    # The executor exits only after a round that finds nothing to move. Rounds are 30 s apart by default.
    "spark.storage.decommission.replicationReattemptInterval": "1s",
}
"""The settings by which an executor that is told to stop finishes its tasks and hands on its data."""

RETRIES = {
    "spark.stage.ignoreDecommissionFetchFailure": "true",
    # The setting above applies only to executors that the driver remembers, and by default that is none.
    "spark.scheduler.maxRetainedRemovedDecommissionExecutors": "1000",
    # These two are for an executor that could not decommission. A task that always throws uses up all
    # its tries, so it gets few.
    "spark.stage.maxConsecutiveAttempts": "100",
    "spark.task.maxFailures": "10",
}
"""The settings by which the driver redoes work that was lost with an executor, and does not fail the job."""
