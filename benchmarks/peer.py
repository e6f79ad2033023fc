"""Submit to start, for many jobs at once and for one at a time, against Kueue's own integration."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from uuid import uuid4

from benchmarks import rig
from benchmarks.integrations import Integration, Integrations
from benchmarks.rig import JOBS, Row
from usher_cli.sandbox import Sandbox
from usher_core.model.resources import WORKLOADS, Ref

BURST, SINGLES, WARM_UP = 500, 30, 5


@dataclass(frozen=True)
class Round:
    burst_seconds: float
    single_seconds: float
    cpu_seconds: dict[str, float]
    requests: Counter[str]


def compare(crds: Path, kueue: Path, adapter: Path | None, rounds: int) -> Iterator[Row]:
    with rig.control_plane([crds]) as sandbox:
        integrations = Integrations(sandbox, [crds], kueue, adapter)
        results: dict[str, list[Round]] = defaultdict(list)
        for _ in range(rounds):
            for name, integration in (("Usher", integrations.usher), ("peer", integrations.peer)):
                results[name].append(_play(sandbox, integration))
    ours, theirs = (median(r.burst_seconds for r in results[name]) for name in ("Usher", "peer"))
    figure = f"{ours / theirs:.2f} times ({ours:.1f} s against {theirs:.1f} s)"
    yield Row(
        f"{BURST} jobs, submit to all started", "at most 1.5 times the peer", figure, ours <= 1.5 * theirs
    )
    for name, played in results.items():
        spent = (f"{who} {median(r.cpu_seconds[who] for r in played):.1f} s" for who in played[0].cpu_seconds)
        yield Row(f"CPU in that burst, {name}", "", ", ".join(spent))
        each = ((request, count / BURST) for request, count in sorted(played[-1].requests.items()))
        made = ", ".join(f"{request} {count:.1f}" for request, count in each if count >= 0.05)
        yield Row(f"Everyone's requests for one job, {name}", "", made)
    ours, theirs = (1000 * median(r.single_seconds for r in results[name]) for name in ("Usher", "peer"))
    figure = f"{ours / theirs:.2f} times ({ours:.0f} ms against {theirs:.0f} ms)"
    yield Row(
        "One job, submit to start, warm median",
        "at most 1.3 times the peer",
        figure,
        ours <= 1.3 * theirs,
    )


def _play(sandbox: Sandbox, integration: Integration) -> Round:
    with integration() as processes:
        namespace = rig.namespace(sandbox, f"bench-{uuid4().hex[:8]}")
        rig.queue(sandbox, namespace, cpus=1_000_000)
        starts = rig.watch_starts(sandbox, namespace)

        def run(prefix: str, jobs: int) -> None:
            rig.submit(sandbox, [rig.job(namespace, f"{prefix}-{n}") for n in range(jobs)])
            for _ in range(jobs):
                starts.get(timeout=60)

        singles = []
        for n in range(WARM_UP + SINGLES):
            singles.append(rig.timed(lambda n=n: run(f"single-{n}", 1)))
            time.sleep(0.15)
        processes = {**sandbox.pids, **processes}
        before = {name: rig.cpu_seconds(pid) for name, pid in processes.items()}
        requests = request_counts(sandbox)
        burst = rig.timed(lambda: run("burst", BURST))
        spent = {name: rig.cpu_seconds(pid) - before[name] for name, pid in processes.items()}
        requests = request_counts(sandbox) - requests
    _clear(sandbox, namespace)
    return Round(burst, median(singles[WARM_UP:]), spent, requests)


def request_counts(sandbox: Sandbox) -> Counter[str]:
    """Everyone's requests so far, from the API server's metrics, which cost less than an audit log."""
    counts: Counter[str] = Counter()
    for line in sandbox.kubectl("get", "--raw=/metrics").stdout.splitlines():
        if line.startswith("apiserver_request_total{"):
            label = dict(re.findall(r'(\w+)="([^"]*)"', line))
            target = "/".join(filter(None, (label["resource"], label["subresource"])))
            lost = " (conflict)" if label["code"] == "409" else ""
            counts[f"{label['verb']} {target}{lost}"] += int(float(line.split()[-1]))
    return counts


def _clear(sandbox: Sandbox, namespace: str) -> None:
    """Leaves nothing for the other integration to work on."""
    for hooks in ("mutatingwebhookconfigurations", "validatingwebhookconfigurations"):
        sandbox.cluster.request("DELETE", f"/apis/admissionregistration.k8s.io/v1/{hooks}")
    for resource in (JOBS, WORKLOADS):
        sandbox.cluster.request(
            "DELETE", f"/apis/{resource.api_version}/namespaces/{namespace}/{resource.plural}"
        )
    for workload in list(sandbox.cluster.list(WORKLOADS, namespace)):
        ref = Ref(WORKLOADS, namespace, workload["metadata"]["name"])
        sandbox.cluster.patch(ref, {"metadata": {"finalizers": None}}, None)
