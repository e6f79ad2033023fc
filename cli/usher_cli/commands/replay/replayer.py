"""Plays a capture against a sandbox, one event at a time, and prints what Usher did."""

import time
from collections import Counter
from collections.abc import Sequence
from enum import StrEnum
from typing import get_args

import click

from usher_cli.commands.replay import guarantees
from usher_cli.commands.replay.capture import Captured, is_a_block, owner_uids
from usher_cli.commands.replay.counterparts import Counterpart, Counterparts, is_newer
from usher_cli.commands.replay.order import Ownership, in_playing_order
from usher_cli.commands.replay.recorded_blocks import RecordedBlocks
from usher_cli.commands.replay.recorded_kueue import RecordedKueue
from usher_cli.commands.replay.recorded_pods import SIZES, RecordedPods
from usher_cli.console.output import say, table
from usher_cli.inspection import spark_pods
from usher_cli.inspection.executors import Counts, Executors
from usher_cli.sandbox.functions import Functions
from usher_cli.sandbox.job_status import JobStatus, workload_of
from usher_core.client.cluster import Cluster
from usher_core.kinds import queued_kinds
from usher_core.model import errors
from usher_core.model.manifest import Manifest, dig
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS, Resource
from usher_functions.standalone.events import (
    PING,
    REFERENCE_PREFIX,
    UNLABELLED,
    Answer,
    Event,
    Message,
    Sink,
    Verb,
    change_event,
)
from usher_functions.subscriptions import subscriptions

# The pauses between retries are short, since no pods run in a sandbox that could be worth waiting for.
_PAUSES_SECONDS = (0.05, 0.2, 0.8)
_VERBS: dict[str, Verb] = {verb: verb for verb in get_args(Verb)}


class Result(StrEnum):
    DELIVERED = "delivered"
    NOTED = "noted"
    """The event is about a block, and changes none of those that Usher has made here."""
    SKIPPED = "skipped"
    FAILED = "failed"


class Replayer:
    def __init__(self, cluster: Cluster, functions: Functions) -> None:
        self._cluster = cluster
        self._functions = functions
        self._sink = Sink(functions.url)
        self._kinds = {kind.resource: kind for kind in queued_kinds()}
        self._resources = {(s.resource.api_version, s.resource.kind): s.resource for s in subscriptions()}
        self._counterparts = Counterparts(cluster, self._kinds, _tell)
        self._kueue = RecordedKueue(cluster, _tell)
        self._blocks = RecordedBlocks(cluster, self._kueue)
        self._pods = RecordedPods(
            cluster, self._counterparts.by_uid, self._kinds, _tell, self._blocks.eviction_of
        )
        self._ownership = Ownership()
        self._newest: dict[str, Manifest] = {}
        self._sizes: dict[str, str] = {}

    def play(self, capture: Sequence[Captured]) -> Counter[Result]:
        for manifest in filter(None, (captured.manifest for captured in capture)):
            if sizes := dig(manifest, *SIZES):
                self._sizes.setdefault(manifest["metadata"]["uid"], sizes)
        capture = guarantees.pinned(capture, self._kinds.values(), self._sizes)
        for manifest in filter(None, (captured.manifest for captured in capture)):
            if is_newer(manifest, self._newest.setdefault(manifest["metadata"]["uid"], manifest)):
                self._newest[manifest["metadata"]["uid"]] = manifest
        self._ownership = Ownership.of(capture, self._kinds.values())
        self._blocks.expect(self._ownership.grants)
        try:
            return Counter(map(self._play, in_playing_order(capture, self._ownership)))
        finally:
            self._sink.close()

    def say_final_state(self) -> None:
        everything = self._counterparts.by_uid.values()
        # Usher may have deleted a pod after the last event about it.
        pods = [each for each in everything if each.ref.resource == PODS and self._pods.exists(each)]
        rows = [self._row(each) for each in everything if self._is_a_job(each)]
        if rows:
            click.echo(table(("APPLICATION", "STATE", "HELD", "WORKLOAD", "PRIORITY", "MESSAGE"), rows))
        else:
            say("No job was recreated.")
        for namespace in sorted({each.ref.namespace for each in everything if each.ref.resource == PODS}):
            runs = Executors.in_namespace(self._cluster, namespace)
            for each in everything:
                if run := runs.get(each.live["metadata"]["uid"]):
                    say(f"Executors of {each.ref}: {run.counts}.")
        if alone := [Pod.model_validate(each.live) for each in pods if spark_pods.in_client_mode(each.live)]:
            live = spark_pods.live(alone)
            waiting = sum(pod.gated for pod in live)
            say(f"Executors in client mode: {Counts(0, None, len(live) - waiting, waiting)}.")

    def _is_a_job(self, counterpart: Counterpart) -> bool:
        resource = counterpart.ref.resource
        return spark_pods.is_a_job(counterpart.live) if resource == PODS else resource in self._kinds

    def _play(self, captured: Captured) -> Result:
        say(f"{captured.line:>4}  {_title(captured)}")
        try:
            return self._recreate_and_deliver(captured)
        except errors.Unavailable:
            raise
        except errors.ClusterError as fault:
            _tell(f"failed: the sandbox refused it: {fault}")
            _tell("if the cluster has other CRDs than the sandbox, pass them with --crds")
            return Result.FAILED

    def _recreate_and_deliver(self, captured: Captured) -> Result:
        event, manifest = captured.event, captured.manifest
        if event["type"] == PING:
            return self._deliver(event)
        by_reference = event["type"].startswith(REFERENCE_PREFIX)
        if captured.verb not in _VERBS or not (by_reference or manifest):
            return _skip("it comes from neither an ApiServerSource nor a PingSource")
        resource = self._resources.get((event["data"]["apiVersion"], event["data"]["kind"]))
        if resource is None:
            return _skip(f"Usher does not handle this kind of {event['data']['apiVersion']}")
        if manifest is None:
            _tell("Reference mode: there is no object to recreate, so it is delivered as it is")
            return self._deliver(event)
        if is_a_block(manifest):
            return self._play_block(captured, manifest)
        if resource == WORKLOADS:
            return self._play_workload(captured, manifest)
        if resource == PODS:
            return self._play_pod(captured, manifest)
        if self._lost_its_label(captured, resource, manifest):
            return self._announce(captured, resource, *self._counterparts.unlabel(resource, manifest))
        if captured.verb == "delete" and resource in self._kinds:
            _tell("played as a deletion, since nothing shows that it only lost its queue label")
        change = self._counterparts.change(_VERBS[captured.verb], resource, manifest)
        return self._announce(captured, resource, *change)

    def _play_pod(self, captured: Captured, manifest: Manifest) -> Result:
        uid, known = manifest["metadata"]["uid"], self._counterparts.by_uid
        if uid not in known:
            if obstacle := self._create_pod(uid, manifest):
                return _skip(obstacle)
            if captured.verb != "delete":
                result = self._announce(captured, PODS, _VERBS[captured.verb], known[uid].live)
                if result is not Result.DELIVERED:
                    return result
                return _worst(
                    [self._follow_block(captured, known[uid]), self._follow_pod(captured, known[uid])]
                )
        verb = self._pods.change(_VERBS[captured.verb], manifest, unlabelled=UNLABELLED in captured.event)
        return self._announce(captured, PODS, verb, known[uid].live)

    def _create_pod(self, uid: str, manifest: Manifest) -> str:
        """Create the pod in the sandbox. Return why that was not possible, or "" if it was."""
        if uid in self._ownership.standalone:
            self._counterparts.ensure_namespace(manifest["metadata"].get("namespace", ""))
            created = self._pods.create_standalone(manifest, self._sizes.get(uid))
            return "" if created else "the capture never shows its executors' sizes"
        job = self._counterparts.by_uid.get(self._ownership.job_of_pod.get(uid, ""))
        if job is None:
            return "its job was not recreated"
        return "" if self._pods.create(manifest, job) else "its job is not started here"

    def _play_block(self, captured: Captured, manifest: Manifest) -> Result:
        pods = filter(None, map(self._counterparts.by_uid.get, self._blocks.note(manifest)))
        results = [self._follow_block(captured, pod) for pod in pods]
        return _worst(results)

    def _follow_block(self, captured: Captured, pod: Counterpart) -> Result:
        """Have Kueue decide on the pod's block as it did in the capture, and deliver each change."""
        results = []
        for decide in (self._blocks.admit, self._blocks.evict):
            if self._pods.exists(pod) and (block := decide(pod)):
                results.append(self._announce(captured, WORKLOADS, "update", block))
                results.append(self._follow_pod(captured, pod))
        return _worst(results)

    def _follow_pod(self, captured: Captured, pod: Counterpart) -> Result:
        if not self._pods.catch_up(pod):
            return Result.DELIVERED
        _tell("playing the kubelet: copies the pod's captured state")
        return self._announce(captured, PODS, "update", pod.live)

    def _play_workload(self, captured: Captured, manifest: Manifest) -> Result:
        owner = next(filter(None, map(self._counterparts.by_uid.get, owner_uids(manifest))), None)
        if owner is None:
            return _skip("its owner was not recreated")
        if owner.ref.resource == PODS:
            self._pods.note_workload(owner, manifest)
        change = self._kueue.change(_VERBS[captured.verb], owner, manifest)
        if change is None:
            return _skip("Usher has no Workload for its owner here")
        result = self._announce(captured, WORKLOADS, *change)
        if owner.ref.resource == PODS:
            return self._follow_pod(captured, owner) if result is Result.DELIVERED else result
        if result is Result.DELIVERED and self._counterparts.catch_up(owner):
            _tell("playing the operator: copies the status that was waiting for the start")
            return self._announce(captured, owner.ref.resource, "update", owner.live)
        return result

    def _lost_its_label(self, captured: Captured, resource: Resource, manifest: Manifest) -> bool:
        if captured.verb != "delete" or resource not in self._kinds:
            return False
        newest = self._newest[manifest["metadata"]["uid"]]
        comes_back = newest is not manifest and is_newer(newest, manifest)
        return comes_back or UNLABELLED in captured.event

    def _announce(self, captured: Captured, resource: Resource, verb: Verb, live: Manifest) -> Result:
        return self._deliver(
            {**change_event(self._cluster.host, verb, resource, live), "id": captured.event["id"]}
        )

    def _deliver(self, event: Event) -> Result:
        answer = self._send(Message.of(event))
        while answer.reply is not None:
            answer = self._send(answer.reply)
        if answer.accepted:
            return Result.DELIVERED
        _tell(f"failed: {answer}")
        return Result.FAILED

    def _send(self, message: Message) -> Answer:
        for pause in (0, *_PAUSES_SECONDS):
            time.sleep(pause)
            answer = self._sink.send(message)
            self._functions.check()
            for entry in self._functions.new_log_entries():
                # Other lines repeat a Warning that the event's own line gives too.
                if "step" in entry or "error" in entry:
                    _tell(_log_summary(entry))
            if not answer.worth_retrying:
                break
        return answer

    def _row(self, counterpart: Counterpart) -> tuple[str, ...]:
        if counterpart.deleted:
            left = JobStatus(counterpart.live, workload_of(self._cluster, counterpart.live))
            return (str(counterpart.ref), "deleted", "-", left.quota, left.priority, "")
        now = JobStatus.read(self._cluster, counterpart.ref)
        suspended = self._kinds[counterpart.ref.resource].observe(now.job).suspended
        return (
            str(counterpart.ref),
            now.state,
            "yes" if suspended else "no",
            now.quota,
            now.priority,
            now.message,
        )


def _worst(results: Sequence[Result]) -> Result:
    return next((each for each in (Result.FAILED, Result.DELIVERED) if each in results), Result.NOTED)


def _title(captured: Captured) -> str:
    event = captured.event
    if "kind" not in event:
        return str(event["type"])
    name = "/".join(str(event[part]) for part in ("namespace", "name") if event.get(part))
    return f"{captured.verb} {event['kind']} {name}"


def _log_summary(entry: Manifest) -> str:
    steps = str(entry.get("step") or "none")
    did = "no write" if steps == "none" else steps.replace(",", ", ")
    return ": ".join(filter(None, ("Usher", did, entry.get("detail"), entry.get("error"))))


def _tell(line: str) -> None:
    say(f"        {line}")


def _skip(reason: str) -> Result:
    _tell(f"skipped: {reason}")
    return Result.SKIPPED
