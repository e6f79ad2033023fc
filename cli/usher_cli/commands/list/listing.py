"""Builds and prints the entries of `usher list`, from a few lists of each kind, of Workloads and of pods."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import asdict
from datetime import datetime, timedelta
from functools import cache, partial

from usher_cli.commands.list.runs import Runs
from usher_cli.console.output import counted, table
from usher_cli.inspection import spark_pods
from usher_cli.inspection.executors import Counts, Executors, blocks_among, executor_pods, unused
from usher_cli.inspection.reasons import ExplainReason
from usher_cli.inspection.targets import is_served
from usher_cli.inspection.unqueued import Unqueued, survey
from usher_cli.inspection.workloads import holds, list_workloads, quantities_as_cell
from usher_core.client.cluster import Cluster
from usher_core.kinds import installed_kinds
from usher_core.model import names
from usher_core.model.errors import Forbidden, NotFound
from usher_core.model.kind import Kind, is_pod_kind
from usher_core.model.manifest import Manifest, timestamp
from usher_core.model.names import Reason, State
from usher_core.model.pod import Pod
from usher_core.model.quantity import add_amounts, format_amounts
from usher_core.model.resources import PODS, WORKLOADS, Resource
from usher_core.model.selector import USHERS_WORKLOADS, Selector
from usher_core.model.text import clean
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.records.block import Block, Group
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.reporting import marks
from usher_core.rules.reporting.pending import awaits_first_answer, pending_report
from usher_core.sweep.scope import Scope

_REASON_WIDTH = 120
_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


def entries(
    cluster: Cluster,
    kinds: Sequence[Kind],
    namespace: str,
    selector: str,
    tell: Callable[[str], None],
    runs: Runs | None,
) -> list[Manifest]:
    """Return an entry for each queued job. Raise Forbidden if no kind may be listed, rather than guess."""
    workloads = _workloads(cluster, namespace, tell)
    pods = cache(partial(executor_pods, cluster, namespace))
    executors = _executors(pods, workloads, tell)
    of_job = defaultdict(list)
    for each in workloads:
        of_job[each.job_uid].append(each)
    found: list[Manifest] = []
    listed, refusals = False, {}
    for kind in kinds:
        try:
            found += [
                _entry(job, of_job[job.metadata.uid], executors, runs)
                for job in _queued(cluster, kind, namespace, selector)
            ]
            if is_pod_kind(kind):
                own = _in_client_mode(cluster, namespace, selector, pods())
                found += _client_mode_entries(own, workloads, runs)
            listed = True
        except NotFound:
            continue
        except Forbidden as refusal:
            # Every cluster serves pods, so report their refusal only if a Workload shows a queued pod.
            idle = is_pod_kind(kind) and len(kinds) > 1 and not any(map(_is_of_a_listed_pod, workloads))
            if not idle and is_served(cluster, kind.resource):
                refusals[kind.resource.qualified_name] = refusal
    if refusals and not listed:
        raise next(iter(refusals.values()))
    if refusals:
        tell(f"Left out, because you may not list them: {', '.join(refusals)}.")
    return sorted(found, key=lambda entry: (entry["namespace"], entry["name"], entry["apiVersion"]))


def _queued(cluster: Cluster, kind: Kind, namespace: str, selector: str) -> Iterator[Job]:
    for managed in (kind.job_filter,) if is_pod_kind(kind) else Scope().selectors:
        for manifest in cluster.list_to_show(kind.resource, namespace, _both(managed, selector)):
            yield Job(kind, manifest)


def _in_client_mode(cluster: Cluster, namespace: str, selector: str, executors: Sequence[Pod]) -> list[Pod]:
    own = [pod for pod in executors if pod.has_no_queued_driver]
    if not (own and selector):
        return own
    found = cluster.search(PODS, namespace, _both(spark_pods.CLIENT_MODE_EXECUTORS, selector))
    selected = {each["metadata"]["uid"] for each in found}
    return [pod for pod in own if pod.metadata.uid in selected]


def _both(ours: Selector, users: str) -> str:
    return ",".join(filter(None, (str(ours), users)))


def _is_of_a_listed_pod(workload: Workload) -> bool:
    """Return whether the Workload is that of a queued driver, or a block of a session in client mode."""
    if workload.guarantee_name:
        return workload.guarantee_name == names.NO_GUARANTEE
    return workload.owner is not None and workload.owner.kind == PODS.kind


def _workloads(cluster: Cluster, namespace: str, tell: Callable[[str], None]) -> list[Workload]:
    try:
        return list_workloads(cluster, namespace, USHERS_WORKLOADS)
    except Forbidden:
        refused = WORKLOADS.qualified_name
        tell(f"Priorities, executors and admissions are left out, because you may not list {refused}.")
    except NotFound:
        tell("Kueue's Workload CRD is not installed. Run `usher doctor`.")
    return []


def _executors(
    pods: Callable[[], list[Pod]], workloads: Sequence[Workload], tell: Callable[[str], None]
) -> dict[str, Executors]:
    if not any(each and each.expects_extras for each in map(Guarantee.of, workloads)):
        return {}
    try:
        return Executors.by_job_uid(workloads, pods())
    except Forbidden:
        tell("Executors are counted from their Workloads, because you may not list pods.")
        return Executors.by_job_uid(workloads, None)


def _entry(
    job: Job, workloads: Sequence[Workload], executors: dict[str, Executors], runs: Runs | None
) -> Manifest:
    workload = next((each for each in workloads if not each.guarantee_name), None)
    run = executors.get(job.metadata.uid)
    if workload and awaits_first_answer(job, workload):
        job = Job(job.kind, marks.with_marks(job.manifest, pending_report(workload, None)))
    return {
        "apiVersion": job.kind.resource.api_version,
        "kind": job.kind.resource.kind,
        "namespace": job.metadata.namespace,
        "name": job.metadata.name,
        "state": job.state,
        "queue": job.queue,
        "priority": workload.spec.priority if workload else None,
        "charge": _charge(job),
        "holds": format_amounts(holds(workloads)),
        **({"executors": asdict(run.counts)} if run else {}),
        "created": job.manifest["metadata"]["creationTimestamp"],
        **(runs.of_job(job, workload) if runs else {"summary": _summary(job)}),
        "reason": _reason(job),
        "message": job.message or "Usher has not marked it yet.",
    }


def _summary(job: Job) -> str:
    """Return a waiting job's message without the notices that follow Kueue's reason, for the table."""
    notices = " ".join(notice.message for notice in job.notices)
    return job.message.removesuffix(notices) if job.state == State.PENDING else ""


def _reason(job: Job) -> str:
    """Return the code of what keeps the job out of the queue, or else its state."""
    # Anyone who can edit the job can write anything in its state label.
    if job.state not in tuple(State):
        return ExplainReason.USHER_BEHIND
    reasons = [notice.reason for notice in job.notices]
    if reasons and job.state in (State.WAITING, State.SCHEDULING_FAILURE):
        return reasons[0]
    return Reason.DEACTIVATED if job.state == State.PENDING and Reason.DEACTIVATED in reasons else job.state


def _charge(job: Job) -> dict[str, str]:
    """Return the job's requests annotation, or nothing if an editor of the job has made it invalid."""
    try:
        charge = json.loads(job.metadata.annotations.get(names.REQUESTS_ANNOTATION, "{}"))
        return {name: str(amount) for name, amount in charge.items()}
    except (ValueError, AttributeError, RecursionError):
        return {}


def _client_mode_entries(
    pods: Iterable[Pod], workloads: Sequence[Workload], runs: Runs | None
) -> Iterator[Manifest]:
    """Yield one entry for the executors of each application whose driver is not queued.

    An entry is named after the oldest waiting executor, if any, since `usher explain` says most about that.
    """
    blocks: dict[Group, list[Block]] = defaultdict(list)
    for block in blocks_among(workloads):
        blocks[block.group].append(block)
    groups: dict[tuple[str, str], list[Pod]] = defaultdict(list)
    for pod in spark_pods.live(pods):
        groups[pod.metadata.namespace, spark_pods.application_of(pod.name, pod.labels)].append(pod)
    for (namespace, application), own in groups.items():
        waiting = [pod for pod in own if pod.gated]
        first = spark_pods.oldest(waiting or own)
        running, of_session = [pod for pod in own if not pod.gated], blocks[Group.of(first)]
        in_use = {pod.block_name for pod in running}
        admitted = [block.workload for block in of_session if block.workload.name in in_use]
        awaited = [block.workload for block in unused(of_session)]
        shown = next(iter(awaited if waiting else admitted), None)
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
            "priority": shown.spec.priority if shown else None,
            "charge": format_amounts(add_amounts(*(pod.requests for pod in running))),
            "holds": format_amounts(holds(block.workload for block in of_session)),
            "executors": asdict(Counts(0, 0, len(running), len(waiting))),
            "created": created and timestamp(created),
            **(runs.of_executors(first, admitted) if runs else {}),
            "reason": state,
            "message": f"{application} has {executors} in client mode, queued as they come.",
        }


def unqueued_entries(
    cluster: Cluster, kinds: Sequence[Kind], namespace: str, selector: str
) -> list[Manifest]:
    """Return an entry for each job or pod that runs outside quota.

    The kinds and the selector are applied last, since a pod is judged by its job, and a job by its pods.
    """

    @cache
    def selected(resource: Resource) -> set[tuple[str, str]]:
        found = (each["metadata"] for each in cluster.search(resource, namespace, selector))
        return {(metadata["namespace"], metadata["name"]) for metadata in found}

    wanted = {kind.resource for kind in kinds}
    return [
        _unqueued_entry(each)
        for each in survey(cluster, installed_kinds(), namespace).found
        if each.ref.resource in wanted
        and (not selector or (each.ref.namespace, each.ref.name) in selected(each.ref.resource))
    ]


def as_job(entry: Manifest) -> Manifest:
    """Return an unqueued entry with the fields added that a row of the table needs."""
    state = "Unqueued" if entry["certain"] else "Unqueued?"
    return {**entry, "state": state, "queue": "", "priority": None, "charge": {}, "holds": {}}


def _unqueued_entry(found: Unqueued) -> Manifest:
    return {
        "apiVersion": found.ref.resource.api_version,
        "kind": found.ref.resource.kind,
        "namespace": found.ref.namespace,
        "name": found.ref.name,
        **({"application": found.application, "pods": found.executors} if found.executors else {}),
        "created": found.created and timestamp(found.created),
        "certain": found.certain,
        "reason": ExplainReason.NOT_QUEUED,
        "message": found.message,
    }


def as_table(found: Sequence[Manifest], now: datetime, *, with_namespace: bool, wide: bool) -> str:
    headers = ["NAMESPACE", "NAME", "STATE", "QUEUE", "PRIORITY", "CHARGE", "AGE", "REASON"]
    groups = {(entry["kind"], entry["apiVersion"]) for entry in found}
    kinds = [kind for kind, _ in groups]
    rows = [_row(entry, now, qualify=kinds.count(entry["kind"]) > 1, wide=wide) for entry in found]
    if any("executors" in entry for entry in found):
        at = headers.index("AGE")
        headers[at:at] = ["GUARANTEED", "EXTRA", "WAITING"]
        for row, entry in zip(rows, found, strict=True):
            row[at:at] = _executor_cells(entry.get("executors"))
    first = 0 if with_namespace else 1
    return table(headers[first:], (row[first:] for row in rows))


def age(elapsed: timedelta) -> str:
    seconds = max(0, int(elapsed.total_seconds()))
    return next((f"{seconds // size}{unit}" for unit, size in _UNITS if seconds >= 2 * size), f"{seconds}s")


def as_names(found: Sequence[Manifest]) -> str:
    """Return the names as `kubectl get -o name` prints them, which kubectl and `usher explain` accept."""
    return "\n".join(_name(entry, qualify=True) for entry in found)


def _name(entry: Manifest, *, qualify: bool) -> str:
    group = entry["apiVersion"].rpartition("/")[0] if qualify else ""
    return f"{entry['kind'].lower()}{'.' if group else ''}{group}/{entry['name']}"


def _executor_cells(counts: Manifest | None) -> list[str]:
    if counts is None:
        return ["-"] * 3
    shown = {name: "?" if count is None else str(count) for name, count in counts.items()}
    return [f"{shown['guaranteed']}/{shown['places']}", shown["extra"], shown["waiting"]]


def _row(entry: Manifest, now: datetime, *, qualify: bool, wide: bool) -> list[str]:
    return [
        entry["namespace"],
        _name(entry, qualify=qualify),
        entry["state"] or "-",
        entry["queue"] or "-",
        "-" if entry["priority"] is None else str(entry["priority"]),
        clean(quantities_as_cell(entry["holds"] or entry["charge"]), _REASON_WIDTH) or "-",
        age(now - datetime.fromisoformat(entry["created"])),
        entry["message"] if wide else _short_reason(entry),
    ]


def _short_reason(entry: Manifest) -> str:
    """Return the message, cut to fit the table.

    A long summary keeps its end too. Only there does Kueue say whether a job lacks free quota, or is larger
    than the whole queue.
    """
    summary = clean(entry.get("summary", ""))
    if len(summary) <= _REASON_WIDTH:
        return clean(entry["message"], _REASON_WIDTH)
    start = clean(summary, _REASON_WIDTH // 3)
    return f"{start} {summary[len(start) - _REASON_WIDTH :].partition(' ')[2]}"
