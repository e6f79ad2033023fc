"""What the benchmarks share: a sandbox under the shipped RBAC, jobs, and ways to observe."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from queue import Queue

import yaml

from usher_cli.installation import deployed
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.functions import Functions, confined_functions
from usher_core.kinds.kubeflow import KubeflowApplication
from usher_core.model import names
from usher_core.model.errors import ClusterError
from usher_core.model.manifest import Manifest
from usher_core.model.resources import CLUSTER_QUEUES, LOCAL_QUEUES, NAMESPACES, RESOURCE_FLAVORS, Resource
from usher_core.model.selector import ALL
from usher_functions.standalone.events import Event, Message, Sink

ROOT = Path(__file__).parent.parent
# The one kind that both Usher and Kueue itself can queue.
JOBS = KubeflowApplication.resource


@dataclass(frozen=True)
class Row:
    measure: str
    target: str
    result: str
    met: bool | None = None


@contextmanager
def control_plane(crds: Iterable[Path] = (), *, audit: bool = False) -> Iterator[Sandbox]:
    with Sandbox(list(crds), audit=audit) as sandbox:
        for path in sorted((ROOT / "deploy/knative").rglob("rbac.yaml")):
            sandbox.apply(yaml.safe_load_all(path.read_text()))
        yield sandbox


def functions(sandbox: Sandbox) -> AbstractContextManager[Functions]:
    return confined_functions(sandbox.kubeconfig_for(deployed.USER))


def namespace(sandbox: Sandbox, name: str) -> str:
    sandbox.cluster.create(NAMESPACES, {"metadata": {"name": name}})
    return name


def queue(sandbox: Sandbox, name: str, cpus: int, flavor: str = "", **spec: object) -> None:
    """The LocalQueue `team` in the namespace of this name, with a ClusterQueue and a flavor of its own."""
    flavor = flavor or name

    def manifest(resource: Resource, metadata: Manifest, spec: Manifest) -> Manifest:
        return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, "spec": spec}

    quotas = [{"name": "cpu", "nominalQuota": cpus}, {"name": "memory", "nominalQuota": "1Pi"}]
    group = {"coveredResources": ["cpu", "memory"], "flavors": [{"name": flavor, "resources": quotas}]}
    sandbox.apply(
        [
            manifest(RESOURCE_FLAVORS, {"name": flavor}, {"nodeLabels": {"pool": "batch"}}),
            manifest(
                CLUSTER_QUEUES, {"name": name}, {"namespaceSelector": {}, "resourceGroups": [group], **spec}
            ),
            manifest(LOCAL_QUEUES, {"name": "team", "namespace": name}, {"clusterQueue": name}),
        ]
    )


def job(namespace: str, name: str, priority_class: str = "") -> Manifest:
    labels = {names.QUEUE_LABEL: "team"} | (
        {names.PRIORITY_CLASS_LABEL: priority_class} if priority_class else {}
    )
    return {
        "apiVersion": JOBS.api_version,
        "kind": JOBS.kind,
        "metadata": {"namespace": namespace, "name": name, "labels": labels},
        "spec": {
            "suspend": True,
            "type": "Scala",
            "mode": "cluster",
            "sparkVersion": "4.0.0",
            "image": "spark:4.0.0",
            "mainClass": "org.example.Report",
            "mainApplicationFile": "local:///opt/report.jar",
            "driver": {"cores": 1, "coreRequest": "1", "memory": "1g"},
            "executor": {"instances": 2, "cores": 1, "coreRequest": "1", "memory": "1g"},
        },
    }


def submit(sandbox: Sandbox, manifests: Iterable[Manifest]) -> list[Manifest]:
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda manifest: sandbox.cluster.create(JOBS, manifest), manifests))


def watch_starts(sandbox: Sandbox, namespace: str) -> Queue[str]:
    """The name of each job, as it is unsuspended."""
    starts: Queue[str] = Queue()
    since = next(sandbox.cluster.pages(JOBS, namespace))["metadata"]["resourceVersion"]

    def watch() -> None:
        seen = set()
        with suppress(ClusterError):
            for change, job in sandbox.cluster.watch(JOBS, since, namespace, seconds=1200):
                if (
                    change == "MODIFIED"
                    and not job["spec"].get("suspend")
                    and job["metadata"]["name"] not in seen
                ):
                    seen.add(job["metadata"]["name"])
                    starts.put(job["metadata"]["name"])

    threading.Thread(target=watch, daemon=True).start()
    return starts


def count(sandbox: Sandbox, namespace: str, state: str) -> int:
    return sum(1 for _ in sandbox.cluster.list(JOBS, namespace, ALL.equals(names.STATE_LABEL, state)))


def deliver(served: Functions, event: Event) -> list[float]:
    """Delivers the event and then each reply to it. Returns how long each request took."""
    sink, durations = Sink(served.url), []
    message: Message | None = Message.of(event)
    while message is not None:
        began = time.perf_counter()
        answer = sink.send(message)
        durations.append(time.perf_counter() - began)
        if not answer.accepted:
            raise RuntimeError(f"{message} got {answer}: {served.new_log_entries()[-1:]}")
        message = answer.reply
    return durations


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def family(pid: int) -> list[int]:
    """The process and its descendants."""
    files = Path(f"/proc/{pid}/task").glob("*/children")
    return [pid, *(kin for file in files for child in file.read_text().split() for kin in family(int(child)))]


def cpu_seconds(pid: int) -> float:
    stats = (Path(f"/proc/{kin}/stat").read_text().rpartition(")")[2].split() for kin in family(pid))
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")


def peak_mebibytes(server: Functions) -> float:
    """The worker's highest resident size, and what gunicorn's master does not share with it."""
    master, worker = family(server.pid)
    private = sum(
        _kibibytes(f"/proc/{master}/smaps_rollup", f"Private_{kind}") for kind in ("Clean", "Dirty")
    )
    return (_kibibytes(f"/proc/{worker}/status", "VmHWM") + private) / 1024


def resident_mebibytes(pid: int, *, peak: bool = False) -> float:
    return _kibibytes(f"/proc/{pid}/status", "VmHWM" if peak else "VmRSS") / 1024


def _kibibytes(path: str, field: str) -> int:
    return next(
        int(line.split()[1]) for line in Path(path).read_text().splitlines() if line.startswith(field)
    )
