"""An urgent job behind a burst, through Knative's real Broker to one function pod."""

import time
from collections.abc import Iterator
from contextlib import redirect_stdout
from io import StringIO
from itertools import count

from benchmarks import rig
from benchmarks.rig import JOBS, Row
from tests.conformance.knative.installation import Installation, knative_cluster
from tests.conformance.knative.network import DISPATCHER, FILTER
from usher_cli.sandbox.process import poll
from usher_core.model.resources import Ref

BURST = 1_000
_PATIENCE_SECONDS = 900


def measure() -> Iterator[Row]:
    with knative_cluster(observed=False) as knative:
        sandbox = knative.sandbox
        # Before the sources, which Knative would replace for each new namespace.
        busy, quiet = (rig.namespace(sandbox, name) for name in ("busy", "quiet"))
        rig.queue(sandbox, busy, cpus=1_000_000)
        rig.queue(sandbox, quiet, cpus=30)
        with redirect_stdout(StringIO()):
            knative.install()
        _until_events_arrive(knative, quiet)
        pods = {"filter": FILTER, "dispatcher": DISPATCHER}
        pids = {name: rig.family(knative.kubelet.pod(pod).process.pid)[-1] for name, pod in pods.items()}
        idle = {name: rig.resident_mebibytes(pid) for name, pid in pids.items()}

        starts, began = rig.watch_starts(sandbox, quiet), time.perf_counter()
        rig.submit(sandbox, [rig.job(busy, f"job-{n}") for n in range(BURST)])
        submitted = time.perf_counter()
        rig.submit(sandbox, [rig.job(quiet, "urgent")])
        while starts.get(timeout=_PATIENCE_SECONDS) != "urgent":
            pass
        started = time.perf_counter()
        peak = {name: rig.resident_mebibytes(pid, peak=True) for name, pid in pids.items()}
    wait = f"{started - submitted:.0f} s, after {submitted - began:.0f} s of submitting"
    yield Row(
        f"An urgent job's wait behind {BURST:,} others", "at most 43 s", wait, started - submitted <= 43
    )
    memory = ", ".join(f"{name} {idle[name]:.0f} to {peak[name]:.0f} MiB" for name in pods)
    yield Row("The Broker's memory, idle and at its peak", "", memory)


def _until_events_arrive(knative: Installation, namespace: str) -> None:
    """An adapter can be ready before it watches, and sends nothing for what it missed."""
    cluster, probe, touches = knative.sandbox.cluster, Ref(JOBS, namespace, "probe"), count()
    rig.submit(knative.sandbox, [rig.job(namespace, probe.name)])

    def started() -> bool:
        cluster.patch(probe, {"metadata": {"annotations": {"touch": str(next(touches))}}}, None)
        return poll(lambda: not cluster.get(probe)["spec"].get("suspend"), 1)

    knative.until(started)
    knative.until(lambda: any(entry["object"].startswith("Workload") for entry in knative.log()))
