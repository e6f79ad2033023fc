"""Plays elastic jobs that compete for quota: their operator, their drivers and the kubelet.

Each driver keeps asking for the executors that it wants, so it replaces every one that it loses. A pod that
is deleted takes a grace period to end, or every other one half of that, so that quota comes back in parts.
"""

import re
import time
from collections import Counter
from contextlib import suppress

from tests.conformance.api_requests import bind
from tests.conformance.history import evictions, is_gated, slot_holders, story
from tests.conformance.live import remove_pods
from usher_core.model import names
from usher_core.model.errors import Conflict, NotFound
from usher_core.model.manifest import dig
from usher_core.model.resources import PODS

GRACE_SECONDS = 5

_STEP_SECONDS = 0.25
_QUIET_SECONDS = GRACE_SECONDS + 1
_PATIENCE_SECONDS = 120


class Contest:
    def __init__(self, ns, spark, judge):
        self.ns, self.spark, self.judge = ns, spark, judge
        self.wanted = {}
        """How many executors each job's driver wants."""
        self.running = Counter()
        """How many executors each job has, without those that are ending."""
        self.players = []
        """Further functions that take a turn at each step."""
        self.losses = Counter()
        """How many executors each job has lost since the last one entered."""
        self._told_at, self._started = {}, set()
        self._entered_at = self._moved_at = time.monotonic()
        self._earlier_changes = 0

    def enter(self, job, wants, queue="team", **options):
        """Submit a job with a guarantee of one executor, and begin to count losses and time anew."""
        self._entered_at, self._earlier_changes = time.monotonic(), len(self.judge.changes())
        self.wanted[job], self.losses = wants, Counter()
        self.spark.submit_dynamic(1, job, labels={names.QUEUE_LABEL: queue}, **options)

    def fill(self, job, executors, **options):
        """Submit a job, and play until it has all the executors that it wants."""
        self.enter(job, executors, **options)
        self._play_until(lambda: self.running[job] == executors)

    def comes_to_rest(self):
        """Play until nothing has been written for longer than a grace period, which a loop never allows."""
        seen, since = 0, time.monotonic()

        def is_at_rest():
            nonlocal seen, since
            if (count := len(self.judge.changes())) != seen:
                seen, since = count, time.monotonic()
            return time.monotonic() - since > _QUIET_SECONDS and self.judge.installation.broker.drain(0)

        self._play_until(is_at_rest)
        print(f"\n{self}")

    def end(self):
        """Let every job succeed. Until then, a sweep may owe one the Event about its latest losses."""
        for job in self._started:
            self.spark.operator.report("succeeded", job)
        remove_pods(self.ns)
        for job in self._started:
            self.spark.wait.finishes(job)
        self.spark.wait.until(lambda: not self.ns.blocks())

    # What has happened since the last job entered.

    @property
    def seconds(self):
        """The time until the last executor started or was told to stop."""
        return self._moved_at - self._entered_at

    @property
    def turns(self):
        """How many Workloads Kueue has preempted executors for. Each waits a grace period, on any machine."""
        with_pods = (each for each, _ in self._changes() if any(slot_holders(each)))
        conditions = (c for each in with_pods for c in dig(each, "status", "conditions") or ())
        messages = (each["message"] for each in conditions if each["type"] == "Preempted")
        return len({uid for message in messages for uid in re.findall(r"\(UID: ([^,)]+)", message)})

    def __str__(self):
        return (
            f"Executors {dict(self.running)} after {self.seconds:.1f} s. "
            f"{len(evictions(self._changes()))} evictions in {self.turns} turns took {dict(self.losses)}."
        )

    def _changes(self):
        return self.judge.changes()[self._earlier_changes :]

    # The players.

    def _play_until(self, happened):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not happened():
            assert time.monotonic() < deadline, f"No end: {self}\n{story(self.judge.changes())}"
            for play in (self._play_operator, self._play_pods, *self.players):
                play()
            time.sleep(_STEP_SECONDS)

    def _play_operator(self):
        for job in self.wanted.keys() - self._started:
            if self.ns.state(job) == "Running":
                self.spark.driver_runs(job)
                self._started.add(job)

    def _play_pods(self):
        pods = list(self.ns.admin.list(PODS, self.ns.name, "spark-role=executor"))
        kept, running = Counter(), Counter()
        for pod in pods:
            job = dig(pod, "metadata", "labels", self.ns.kind.pod_label)
            if "deletionTimestamp" in pod["metadata"]:
                self._end(pod["metadata"]["name"], job)
                continue
            kept[job] += 1
            running[job] += not is_gated(pod)
            if not (pod["spec"].get("schedulingGates") or pod["spec"].get("nodeName")):
                with suppress(Conflict, NotFound):
                    bind(self.ns.admin, pod)
                    self.spark.operator.set_phase(pod, "Running")
        if running != self.running:
            self.running, self._moved_at = running, time.monotonic()
        for job in self._started:
            for _ in range(self.wanted[job] - kept[job]):
                self.spark.asks(job=job)

    def _end(self, executor, job):
        if executor not in self._told_at:
            self._told_at[executor] = time.monotonic()
            self.losses[job] += 1
        is_quick = int(executor.rpartition("-")[2]) % 2
        if time.monotonic() >= self._told_at[executor] + GRACE_SECONDS / (1 + is_quick):
            self.spark.exits(executor)
