"""Requests and writes, from the API server's audit log. Scripted writes play Kueue and the operator."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

from benchmarks import rig
from benchmarks.rig import Row
from tests.harness.jobs import ApacheApplications, KubeflowApplications
from tests.harness.namespace import Namespace
from tests.harness.scripted import ScriptedKueue
from tests.harness.starts import DEFAULTS, requests_to_start
from tests.harness.steps import Steps
from tests.harness.usher import event_about
from usher_cli.sandbox import Sandbox
from usher_core.model.manifest import Manifest
from usher_functions.standalone.broker import Broker

SETTLED, REPLICAS, REPLICATED = 300, 4, 100
THREADS = 8


def measure(sandbox: Sandbox) -> Iterator[Row]:
    yield from _requests_to_start(sandbox)
    for row in (_unchanged_events, _settled_sweep, _large_jobs):
        with Namespace(sandbox, ApacheApplications()) as ns:
            steps = Steps.of(ns)
            yield row(steps)
    yield _replicas(sandbox)


def _unchanged_events(steps: Steps) -> Row:
    steps.queued("pending")
    steps.running("running")
    steps.running("finished")
    steps.operator.stop("finished", "succeeded")
    steps.reconcile("finished")

    def cost(manifest: Manifest) -> int:
        return len(steps.usher.requests_during(lambda: steps.usher.notify(manifest)))

    costs = {
        name: max(cost(steps.ns.job(name)), cost(steps.ns.workload(name)))
        for name in ("pending", "running", "finished")
    }
    figure = ", ".join(f"{state} {requests}" for state, requests in costs.items())
    return Row(
        "API requests for an event that changes nothing", "at most 1", figure, max(costs.values()) <= 1
    )


def _requests_to_start(sandbox: Sandbox) -> Iterator[Row]:
    for case, arrange in DEFAULTS.items():
        with Namespace(sandbox, KubeflowApplications()) as ns:
            requests = requests_to_start(ns, ScriptedKueue(ns), arrange(ns))
        reads = sum(request.startswith(("get ", "list ")) for request in requests)
        figure = f"{reads}, and {len(requests) - reads} writes"
        yield Row(f"Reads from submit to start, warm: {case}", "at most 6", figure, reads <= 6)


def _settled_sweep(steps: Steps) -> Row:
    steps.running()
    for n in range(1, SETTLED):
        steps.ns.submit(f"job-{n}")
    steps.usher.sweep()
    requests = steps.usher.requests_during(steps.usher.sweep)
    others = [request for request in requests if not request.startswith("list ")]
    figure = f"{len(requests) - len(others)} list pages; {', '.join(others)}"
    met = all(request.endswith(" leases") for request in others)
    return Row(f"Sweep over {SETTLED} settled jobs", "list pages and its Lease only", figure, met)


def _large_jobs(steps: Steps) -> Row:
    # etcd's limit of 1.5 MiB covers the whole request, marks and placement included.
    spec = {"driverArgs": ["x" * (1536 - 8) * 1024]}
    jobs = [f"job-{n}" for n in range(THREADS)]
    with rig.functions(steps.ns.sandbox) as served, ThreadPoolExecutor(THREADS) as pool:
        list(
            pool.map(
                partial(rig.deliver, served), [event_about(steps.ns.submit(job, spec=spec)) for job in jobs]
            )
        )
        list(map(steps.kueue.admit, jobs))
        list(pool.map(partial(rig.deliver, served), map(event_about, steps.ns.workloads())))
        memory = rig.peak_mebibytes(served)
    started = sum(not steps.ns.suspended(job) for job in jobs)
    figure = f"{started} started; the function's peak is {memory:.0f} MiB"
    return Row(f"{THREADS} jobs of 1.5 MiB at once", "all start", figure, started == THREADS)


def _replicas(sandbox: Sandbox) -> Row:
    once, twice = _outcomes(sandbox, replicas=1, copies=1), _outcomes(sandbox, replicas=REPLICAS, copies=2)
    figure = ", ".join(
        f"{count} {state} with {workloads} Workload" for (state, workloads), count in twice.items()
    )
    measure = f"{REPLICAS} replicas, every event sent twice"
    return Row(
        measure, "same final state, one Workload each", figure, once == twice == {("Running", 1): REPLICATED}
    )


def _outcomes(sandbox: Sandbox, replicas: int, copies: int) -> Counter[tuple[str, int]]:
    jobs = [f"job-{n}" for n in range(REPLICATED)]
    with Namespace(sandbox, ApacheApplications()) as ns, ExitStack() as stack:
        steps = Steps.of(ns)
        servers = [stack.enter_context(rig.functions(sandbox)) for _ in range(replicas)]
        brokers = [stack.enter_context(Broker(server.url, print)) for server in servers]

        def spread(manifests: list[Manifest]) -> None:
            for n, manifest in enumerate(manifests):
                for copy in range(copies):
                    brokers[(n + copy) % replicas].publish(event_about(manifest))
            if not all(broker.drain(120) for broker in brokers):
                raise RuntimeError("The replicas did not finish their events.")

        spread([steps.ns.submit(name) for name in jobs])
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(steps.kueue.admit, jobs))
        spread([*steps.ns.workloads(), *map(steps.ns.job, jobs)])
        owned = Counter(
            workload["metadata"]["ownerReferences"][0]["name"] for workload in steps.ns.workloads()
        )
        return Counter((steps.ns.state(name), owned[name]) for name in jobs)
