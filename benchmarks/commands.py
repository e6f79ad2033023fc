"""Times each command on a small cluster and on a large one, beside what a user would ask of kubectl."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import copies, rig
from benchmarks.copies import Copy
from benchmarks.rig import Row
from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from usher_cli.sandbox import Sandbox
from usher_core.model.resources import CLUSTER_QUEUES, Ref

PODS_OF_A_JOB = 10

_JOBS = ApacheApplications().kind.resource.qualified_name
_CAPTURE = rig.ROOT / "examples/captures/queue-and-admit.jsonl"
_INSTALL = "install --image=usher --without-knative --no-fair-sharing"
_NOT_READY = ("not ready", "Error: Failed: deployment, sweep,")
_QUEUES_IN_A_COHORT = 5
_LONG_SECONDS = 3


class Size(NamedTuple):
    """Each namespace has a ClusterQueue of its own, which its running jobs fill."""

    namespaces: int
    running: int
    waiting: int

    @property
    def jobs(self) -> int:
        return self.namespaces * (self.running + self.waiting)


SMALL, LARGE = Size(1, 4, 6), Size(200, 10, 15)


def measure() -> Iterator[Row]:
    for size in (SMALL, LARGE):
        with cluster_of(size) as sandbox:
            for command, peer in _commands(sandbox.directory, size):
                yield _compare(sandbox, size, command, peer)


def _commands(folder: Path, size: Size) -> Iterator[tuple[str, str]]:
    """Yield the arguments of `usher`, and those of the kubectl command that a user would run instead."""
    one, every = folder / "one.json", folder / "every.json"
    jobs = [rig.job("team-0", f"new-{number}") for number in range(size.jobs)]
    one.write_text(json.dumps(_as_apache(jobs[0])))
    every.write_text("\n---\n".join(json.dumps(_as_apache(job)) for job in jobs))
    if size is SMALL:
        yield "--help", "--help"
        yield f"replay {_CAPTURE}", ""
    yield "list -n team-0", f"get {_JOBS} -n team-0"
    yield "list -A", f"get {_JOBS} -A"
    yield "list -A -o json", f"get {_JOBS} -A -o json"
    yield "top -n team-0", "get clusterqueues,localqueues,workloads -n team-0"
    yield "top -A", "get clusterqueues,workloads -A"
    yield "usage -n team-0", ""
    yield "usage -A --by namespace", "get workloads -A"
    for name in ("waiting-1", "running-1"):
        yield f"explain sparkapp/{name} -n team-0", f"describe {_JOBS}/{name} -n team-0"
    yield (
        "wait sparkapp/running-1 --for=started -n team-0",
        f"wait {_JOBS}/running-1 --for=jsonpath={{.spec.suspend}}=false -n team-0",
    )
    yield f"plan --cluster -f {one}", f"create --dry-run=server -f {one}"
    yield f"plan -f {every}", ""
    # No node runs the function and there is no Kueue, so the installation never becomes ready.
    yield f"{_INSTALL} --timeout=0", ""
    yield "doctor", "get deployments,clusterqueues,localqueues -A"


def _as_apache(job: dict[str, object]) -> dict[str, object]:
    jobs = ApacheApplications()
    resource = jobs.kind.resource
    return {**job, "apiVersion": resource.api_version, "kind": resource.kind, "spec": jobs.spec(2)}


def _compare(sandbox: Sandbox, size: Size, command: str, peer: str) -> Row:
    def usher() -> None:
        program = Path(sys.executable).with_name("usher")
        variables = os.environ | {"KUBECONFIG": str(sandbox.kubeconfig)}
        ended = subprocess.run([program, *command.split()], env=variables, capture_output=True, text=True)
        if ended.returncode and not any(words in ended.stderr for words in _NOT_READY):
            raise RuntimeError(f"usher {command}: {ended.stderr or ended.stdout}")

    first = rig.timed(usher)
    # A second installation would have nothing to do.
    is_single = first > _LONG_SECONDS or command.startswith(_INSTALL)
    ours = first if is_single else median([first, rig.timed(usher), rig.timed(usher)])
    figure = f"{ours:.2f} s{', in one run' if is_single else ''}"
    if peer:
        theirs = median(rig.timed(partial(sandbox.kubectl, *peer.split())) for _ in range(3))
        figure += f"; `kubectl {peer.split()[0]}` {theirs:.2f} s ({ours / theirs:.1f} times)"
    shown = " ".join(Path(word).name if word.startswith("/") else word for word in command.split())
    return Row(f"`usher {shown}`, {size.jobs:,} jobs", "", figure)


@contextmanager
def cluster_of(size: Size) -> Iterator[Sandbox]:
    """Yield a cluster of copies of two jobs that Usher has reconciled. Kueue and Spark are scripted."""
    with rig.control_plane() as sandbox:
        teams = [rig.namespace(sandbox, f"team-{number}") for number in range(size.namespaces)]
        for number, team in enumerate(teams):
            _add_full_queue(
                sandbox, team, size.running * PODS_OF_A_JOB, f"cohort-{number // _QUEUES_IN_A_COHORT}"
            )
        with Namespace(sandbox, ApacheApplications()) as ns:
            _make_originals(steps := Steps.of(ns))
            for name, count in (("running", size.running), ("waiting", size.waiting)):
                copies.spread(
                    ns, name, [Copy(f"{name}-{n}", team, team) for team in teams for n in range(count)]
                )
            steps.operator.remove_pods("running")
        yield sandbox


def _make_originals(steps: Steps) -> None:
    executors = PODS_OF_A_JOB - 1
    usage = {"driver": {"cpu": "1"}, "executor": {"cpu": str(executors)}}
    admission = {"usage": usage, "flavors": dict.fromkeys(usage, "any")}
    steps.with_driver("running", guarantee=executors, admission=admission)
    for executor in steps.spark.request(executors, "running"):
        steps.spark.enter(executor, "Running")
    steps.queued("waiting")
    steps.kueue.explain("insufficient unused quota for cpu", "waiting")
    steps.usher.notify(steps.ns.workload("waiting"))


def _add_full_queue(sandbox: Sandbox, team: str, cpus: int, cohort: str) -> None:
    rig.queue(sandbox, team, cpus, flavor="any", cohortName=cohort)
    used = {"name": "any", "resources": [{"name": "cpu", "total": cpus}]}
    sandbox.cluster.patch(
        Ref(CLUSTER_QUEUES, "", team), {"status": {"flavorsReservation": [used]}}, None, "status"
    )
