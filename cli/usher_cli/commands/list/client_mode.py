"""Executors whose driver is not queued, as one entry for each application."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

from usher_cli.commands.list.runs import Runs
from usher_cli.console.output import counted
from usher_cli.inspection import spark_pods
from usher_cli.inspection.executors import Counts
from usher_core.model.manifest import Manifest, timestamp
from usher_core.model.names import State
from usher_core.model.pod import Pod
from usher_core.model.quantity import add_amounts, format_amounts
from usher_core.model.resources import PODS
from usher_core.model.workload import Workload


def entries(pods: Iterable[Pod], workloads: Sequence[Workload], runs: Runs | None) -> Iterator[Manifest]:
    """Each has the name of a pod that `usher explain` has most to say about: the first that waits."""
    extras = {(each.metadata.namespace, each.name): each for each in workloads}
    groups: dict[tuple[str, str], list[Pod]] = defaultdict(list)
    for pod in spark_pods.live(pods):
        groups[pod.metadata.namespace, spark_pods.application_of(pod.name, pod.labels)].append(pod)
    for (namespace, application), own in groups.items():
        waiting = [pod for pod in own if pod.gated]
        first = spark_pods.oldest(waiting or own)
        extra = extras.get((namespace, first.extra_name))
        running = [pod for pod in own if not pod.gated]
        admitted = [*filter(None, (extras.get((namespace, pod.extra_name)) for pod in running))]
        created = spark_pods.oldest(own).metadata.creation_timestamp
        state = State.RUNNING if running else State.PENDING
        executors = counted(len(own), "executor")
        yield {
            "apiVersion": PODS.api_version,
            "kind": PODS.kind,
            "namespace": namespace,
            "name": first.name,
            "application": application,
            "state": state,
            "queue": first.queue,
            "priority": extra.spec.priority if extra else None,
            "charge": format_amounts(add_amounts(*(pod.requests for pod in running))),
            "executors": asdict(Counts(0, 0, len(running), len(waiting))),
            "created": created and timestamp(created),
            **(runs.of_executors(first, admitted) if runs else {}),
            "reason": state,
            "message": f"{application} has {executors} in client mode, queued one by one.",
        }
