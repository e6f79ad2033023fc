"""Waits for what Kueue and Usher do by themselves, and plays the operator in between."""

import time

from tests.conformance.history import (
    is_gated,
    story,
)
from tests.conformance.live import block_has
from tests.harness.scripted import condition
from tests.harness.usher import SERVICE_ACCOUNT
from usher_cli.sandbox import KUEUE_USER
from usher_cli.sandbox.process import poll
from usher_core.model.errors import NotFound
from usher_core.model.manifest import dig
from usher_core.model.quantity import parse_quantity
from usher_core.model.queues import ClusterQueue
from usher_core.model.resources import CLUSTER_QUEUES, Ref

# Longer than the second for which Kueue batches updates.
_QUIET_SECONDS = 1.5


class Wait:
    """Each method returns once its condition holds, or fails with the namespace's history.

    `pause_seconds` makes it look less often, which leaves the CPUs to real Spark.
    """

    def __init__(self, ns, installation, patience_seconds=60, pause_seconds=0):
        self.ns, self.installation = ns, installation
        self.patience_seconds, self._pause_seconds = patience_seconds, pause_seconds
        self.processes = []
        """The programs whose failure ends a wait at once."""

    def until(self, happened, name="job"):
        def look():
            for process in self.processes:
                assert not process.status, f"{process.name} failed:\n{process.log.read_text()[-8000:]}"
            return happened() or time.sleep(self._pause_seconds)

        if not poll(look, self.patience_seconds):
            self.ns.sandbox.check()
            raise AssertionError(
                f"{self._standing(name)}\n{story(self.installation.history.of(self.ns.name))}"
            )

    def _standing(self, name):
        try:
            return f"{name} is still {self.ns.state(name)}: {self.ns.message(name)}"
        except NotFound:
            return f"{name} is gone"

    # Jobs.

    def reaches(self, state, name="job"):
        self.until(lambda: self.ns.state(name) == state, name)

    def has(self, type_, status, reason, name="job"):
        self.until(lambda: condition(self.ns.workload(name), type_) == (status, reason), name)

    def stays_deactivated(self):
        self.until(lambda: self.ns.state() == "Pending" and not self.ns.has_quota())
        self.settles()
        assert (self.ns.workload()["spec"]["active"], self.ns.suspended(), self.ns.has_quota()) == (
            False,
            True,
            False,
        )

    def job_lacks_quota(self, name="job"):
        self.until(lambda: (condition(self.ns.workload(name), "QuotaReserved") or [""])[0] == "False", name)
        self.reaches("Pending", name)
        assert self.ns.suspended(name)

    def finishes(self, name="job"):
        self.until(lambda: self.ns.state(name) == "Finished" and not self.ns.has_quota(name), name)

    # Executors.

    def is_ungated(self, executor):
        self.until(lambda: not dig(self.ns.pod(executor), "spec", "schedulingGates"))

    def is_told_to_stop(self, executor):
        self.until(lambda: "deletionTimestamp" in self.ns.pod(executor)["metadata"])

    def executor_lacks_quota(self, executor):
        self.until(lambda: block_has(self.ns, executor, "QuotaReserved") == "False")
        assert is_gated(self.ns.pod(executor))

    # The whole namespace.

    def charges(self, cpus):
        """Wait until Kueue counts that many CPUs against the queue."""

        def reserved():
            queue = ClusterQueue.model_validate(self.ns.admin.get(Ref(CLUSTER_QUEUES, "", self.ns.name)))
            return sum(amount for key, amount in queue.status.reserved.items() if key.resource == "cpu")

        self.until(lambda: reserved() == parse_quantity(cpus))

    def settles(self):
        """Wait for a spell in which neither Usher nor Kueue writes, which a write fight never leaves."""
        spells = (writes_during(self.ns, lambda: time.sleep(_QUIET_SECONDS)) for _ in range(10))
        assert any(not writes for writes in spells), writes_during(
            self.ns, lambda: time.sleep(_QUIET_SECONDS)
        )

    def rests(self):
        """Wait until the Broker holds no event either, not even one to retry."""
        self.settles()
        assert self.installation.broker.drain(self.patience_seconds)


class LiveSteps:
    """Steps through a job's life in which the test waits for Usher, and then plays the operator."""

    def __init__(self, ns, wait, operator):
        self.ns, self.wait, self.operator = ns, wait, operator

    def runs(self, name="job", workers=2):
        """Wait for the start, play the operator, and wait for Kueue to be told of the pods."""
        self.wait.reaches("Running", name)
        self.operator.run(name, workers)
        self.wait.has("PodsReady", "True", "Started", name)

    def is_evicted(self, reason, name="job"):
        """Wait for the stop, check that the quota outlasts the pods, and play the operator."""
        self.wait.reaches("Stopping", name)
        assert condition(self.ns.workload(name), "Evicted") == ("True", reason)
        assert reason in self.ns.message(name)
        assert (self.ns.suspended(name), self.ns.has_quota(name)) == (True, True)
        self.operator.stop(name)


def writes_during(ns, action):
    mark = ns.sandbox.audit_mark()
    action()
    return [
        (user, request.verb, request.uri)
        for user in (SERVICE_ACCOUNT, KUEUE_USER)
        for request in ns.sandbox.requests(user, mark)
        if request.namespace == ns.name and request.verb not in ("get", "list", "watch")
        # Kueue's recorder writes the count of a repeated Event on a clock of its own.
        if (user, request.verb, request.resource) != (KUEUE_USER, "patch", "events")
    ]
