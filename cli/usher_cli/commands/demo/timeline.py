"""The demo's timeline. Each of its lines is built from what the API server returned."""

import click

from usher_cli.commands.demo import elastic, objects
from usher_cli.commands.demo.narrator import Narrator, suspended
from usher_cli.console.output import say, table
from usher_cli.sandbox.functions import Functions
from usher_cli.sandbox.job_status import JobStatus, condition
from usher_core.client.cluster import Cluster
from usher_core.model.conditions import ConditionType
from usher_core.model.manifest import Manifest, dig
from usher_core.model.names import PRIORITY_CLASS_LABEL, Reason, State
from usher_core.model.resources import EVENTS

_INTRODUCTION = """\
Usher's real functions get CloudEvents over HTTP, and work on a real Kubernetes API server.
Kueue, Spark, its operator and the kubelet are not running: lines marked * are scripted writes that play them.
Every line shows what was read back from the API server."""


class Timeline:
    def __init__(self, cluster: Cluster, functions: Functions) -> None:
        self._cluster = cluster
        self._narrator = Narrator(cluster, functions)
        self._line = self._narrator.line

    def run(self) -> None:
        click.echo(f"\n{_INTRODUCTION}")
        self._queue_two()
        self._mistype_a_class()
        self._change_a_priority()
        self._run_one()
        elastic.ElasticJob(self._cluster, self._narrator).run()
        rows = [self._row(name) for name in ("nightly", "backfill", "fraud", elastic.JOB, elastic.NEWCOMER)]
        say()
        click.echo(table(("APPLICATION", "STATE", "SUSPENDED", "WORKLOAD", "PRIORITY"), rows))

    def _queue_two(self) -> None:
        self._narrator.heading("Two applications are queued")
        self._create_class("low", 100)
        self._create_class("high", 1000)
        for name, executors, memory in (("nightly", 2, "4g"), ("backfill", 8, "2g")):
            self._submit(name, "low", executors, memory)
            self._narrator.await_queued(name, "100 (low)")

    def _mistype_a_class(self) -> None:
        self._narrator.heading("A mistyped class is reported")
        self._submit("fraud", "urgnet", 4, "8g")
        reason = Reason.WORKLOAD_PRIORITY_CLASS_NOT_FOUND
        now = self._narrator.await_job(
            "fraud",
            f"Waiting, with a {reason} Event and no Workload",
            lambda s: s.state == State.WAITING and s.workload is None and bool(self._event(s, reason)),
        )
        event = self._event(now, reason)
        self._line("Usher", f"fraud is {now.state}, with no Workload")
        self._line("Usher", f"{event['type']} {event['reason']}: {event['message']}")

        self._narrator.heading("Creating that class wakes the application, with no edit to it")
        self._create_class("urgnet", 500)
        self._narrator.await_queued("fraud", "500 (urgnet)")

    def _change_a_priority(self) -> None:
        self._narrator.heading("A priority changes in place")
        before = self._narrator.read("nightly")
        labels = objects.relabel(self._cluster, "nightly", "high")["metadata"]["labels"]
        self._line("you", f"relabel nightly with class {labels[PRIORITY_CLASS_LABEL]}")
        uid = dig(before.workload, "metadata", "uid")
        now = self._narrator.await_job(
            "nightly",
            "at priority 1000 in the same Workload",
            lambda s: s.priority == "1000 (high)" and dig(s.workload, "metadata", "uid") == uid,
        )
        self._line("Usher", f"priority {before.priority} -> {now.priority}, same Workload (UID {uid[:8]})")

    def _run_one(self) -> None:
        self._narrator.heading("One is admitted, starts and finishes")
        self._narrator.start("nightly")
        self._report("nightly", "DriverRequested", "RunningHealthy")
        self._report("nightly", "Succeeded", "ResourceReleased")
        now = self._narrator.await_job(
            "nightly", "finished", lambda s: s.state == State.FINISHED and s.quota == ConditionType.FINISHED
        )
        outcome = dig(condition(now.workload, ConditionType.FINISHED), "reason")
        self._line(
            "Usher", f"nightly is {now.state}: its Workload is {now.quota} ({outcome}), freeing its quota"
        )

    def _create_class(self, name: str, value: int) -> None:
        stored = objects.create_class(self._cluster, name, value)
        self._line("you", f"create {stored['kind']} {stored['metadata']['name']}, value {stored['value']}")

    def _submit(self, name: str, priority_class: str, executors: int, memory: str) -> None:
        stored = objects.submit(self._cluster, name, priority_class, executors, memory)
        conf, labels = stored["spec"]["sparkConf"], stored["metadata"]["labels"]
        size = f"{conf['spark.executor.instances']} executors of {conf['spark.executor.memory']}"
        self._line("you", f"submit {stored['kind']} {name}: {size}, class {labels[PRIORITY_CLASS_LABEL]}")

    def _report(self, name: str, *states: str) -> None:
        history = objects.report(self._cluster, name, *states)["status"]["stateTransitionHistory"]
        latest = [history[key]["currentStateSummary"] for key in sorted(history, key=int)[-len(states) :]]
        self._line("operator*", f"report {name} as {', then '.join(latest)}")

    def _event(self, status: JobStatus, reason: Reason) -> Manifest:
        fields = f"involvedObject.uid={status.job['metadata']['uid']},reason={reason}"
        return next(self._cluster.list(EVENTS, objects.NAMESPACE, fields=fields), {})

    def _row(self, name: str) -> tuple[str, ...]:
        now = self._narrator.read(name)
        return name, now.state, suspended(now), now.quota, now.priority
