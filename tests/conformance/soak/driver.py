"""Plays one Spark driver, in any mode. It keeps the executors that it wants, and replaces lost ones."""

import time
from contextlib import suppress
from itertools import count

from tests.conformance.history import is_live
from tests.conformance.soak.jobs import create_pod
from tests.conformance.soak.kubelet import ref_of
from usher_core.model.errors import NotFound

_SCALING_SECONDS = (3, 10)
# Spark's default for spark.kubernetes.allocation.batch.delay.
_BATCH_SECONDS = 1


class Driver:
    def __init__(self, job, cluster, kubelet, random):
        self._job, self._cluster, self._kubelet, self._random = job, cluster, kubelet, random
        self._numbers = count(1)
        self._wanted, self._scales_at = job.least, 0
        self._work_left, self._last_batch = job.seconds, time.monotonic()

    def step(self, pod, executors):
        now = time.monotonic()
        if now < self._last_batch + _BATCH_SECONDS:
            return
        kept = [each for each in executors if "deletionTimestamp" not in each["metadata"]]
        if any(map(self._kubelet.runs, kept)):
            self._work_left -= now - self._last_batch
        self._last_batch = now
        if self._work_left <= 0 or "deletionTimestamp" in pod["metadata"]:
            self._delete(kept)
            self._kubelet.end(pod, 0 if self._work_left <= 0 else 143)
            return
        if now >= self._scales_at:
            self._wanted = self._random.randint(self._job.least, self._job.most)
            self._scales_at = now + self._random.uniform(*_SCALING_SECONDS)
        # Spark gives up the executors that have not started before it stops an idle one.
        live = sorted(filter(is_live, kept), key=self._kubelet.runs, reverse=True)
        self._delete([*(each for each in kept if not is_live(each)), *live[self._wanted :]])
        for _ in range(self._wanted - len(live)):
            create_pod(self._cluster, self._job.executor(pod, next(self._numbers)))

    def _delete(self, executors):
        for executor in executors:
            with suppress(NotFound):
                self._cluster.delete(ref_of(executor), None)
