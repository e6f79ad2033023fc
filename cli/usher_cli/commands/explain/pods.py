"""Explains a pod that is not a job: what an executor waits for, or why another pod is not queued."""

from dataclasses import replace

from usher_cli.commands.explain import executors, gates, sections, share
from usher_cli.commands.explain.explanation import Explanation, Section, Share, Summary
from usher_cli.inspection import spark_pods
from usher_cli.inspection.executors import block_for
from usher_cli.inspection.job import Inspection
from usher_cli.inspection.reasons import ExplainReason
from usher_cli.inspection.targets import kind_name
from usher_cli.inspection.workloads import holds
from usher_core.kinds import installed_kinds
from usher_core.model import names
from usher_core.model.errors import Forbidden
from usher_core.model.manifest import utc_now
from usher_core.model.names import Reason, State
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS, Ref, is_object_name
from usher_core.model.text import sentence
from usher_core.model.workload import Workload
from usher_core.rules.decide import decide_with
from usher_core.rules.executors import client_mode
from usher_core.rules.records.block import Block, Group
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.snapshot import GroupSnapshot
from usher_core.rules.steps import Absent, Announce, Write

_INSTALL = "Have an administrator run `usher install --spark-submit`"


def explanation(inspection: Inspection) -> Explanation:
    pod = Pod.model_validate(inspection.job.manifest)
    evidence: list[Section] = []
    held = None
    if pod.guarantee_name:
        block = _block(inspection, pod)
        if isinstance(block, Block):
            inspection = replace(inspection, other_queue=block.workload.spec.queue_name)
            evidence = sections.of_block(inspection, block.workload)
        summary = _executor(inspection, pod, block).with_remedy_from(executors.REMEDIES)
        state, held = _state(pod).value, _share(inspection, pod)
    else:
        summary, state = _other(pod), pod.status.phase
    if summary.reason is not ExplainReason.SCHEDULING_GATED and (gated := gates.of_pod(pod)):
        evidence.insert(0, Section("Warnings", [f"{gated.cause} {gated.remedy}"]))
    session = inspection.blocks_of(Group.of(pod)) if pod.has_no_queued_driver else None
    quota = holds(block.workload for block in session or ())
    forbidden = inspection.client.forbidden
    return Explanation(pod.ref, state, summary, evidence, forbidden, None, share=held, holds=quota)


def _state(executor: Pod) -> State:
    if executor.ended:
        return State.FINISHED
    if executor.terminating:
        return State.STOPPING
    return State.PENDING if executor.gated else State.RUNNING


def _workload(inspection: Inspection, name: str) -> Workload | Absent:
    # The name comes from a pod's label, which whoever creates the pod can set to anything.
    if name == names.NO_GUARANTEE or not is_object_name(name):
        return Absent.MISSING
    found = inspection.client.get(Ref(WORKLOADS, inspection.namespace, name))
    return found if isinstance(found, Absent) else Workload.model_validate(found)


def _block(inspection: Inspection, pod: Pod) -> Block | Absent:
    """Return the block that the executor has a slot in, or else waits for."""
    if pod.gated:
        blocks = inspection.blocks_of(Group.of(pod))
        return Absent.FORBIDDEN if blocks is None else block_for(pod, blocks) or Absent.MISSING
    found = _workload(inspection, pod.block_name)
    if isinstance(found, Absent):
        return found
    block = Block.of(found)
    return block if block and block.has(pod) else Absent.MISSING


def _share(inspection: Inspection, pod: Pod) -> Share | None:
    """Return the share of a waiting executor's job. In client mode, any executor shows it."""
    parent = _workload(inspection, pod.guarantee_name)
    if not (pod.live and (pod.gated or pod.has_no_queued_driver)) or parent is Absent.FORBIDDEN:
        return None
    guarantee = None if isinstance(parent, Absent) else Guarantee.of(parent)
    return share.of_run(inspection, guarantee, inspection.blocks_of(Group.of(pod)), wants_more=pod.gated)


def _executor(inspection: Inspection, pod: Pod, block: Block | Absent) -> Summary:
    parent = _workload(inspection, pod.guarantee_name)
    guarantee = None if isinstance(parent, Absent) else Guarantee.of(parent)
    owner = guarantee.workload.owner if guarantee else None
    whose = f"of {owner.kind} {owner.name}" if owner else "of a queued job"
    if parent is Absent.MISSING:
        whose = "of a job that has no Workload"
    lead = f"It is an executor {'in client mode' if pod.has_no_queued_driver else whose}."
    summary = _ungated(pod, parent, block) or _gated(inspection, pod, block, guarantee)
    if pod.live and isinstance(block, Block) and block.rank.is_promoted:
        lead += " It is promoted, so it does not give way to jobs of its own job's priority."
    return replace(summary, cause=f"{lead} {summary.cause}")


def _ungated(pod: Pod, parent: Workload | Absent, block: Block | Absent) -> Summary | None:
    if pod.ended:
        return Summary(Reason.FINISHED, "It has ended, and needs no quota.")
    if pod.terminating:
        return Summary(
            State.STOPPING, "It is being deleted. Any quota that it has goes back once it is gone."
        )
    if pod.gated:
        return None
    guarantee = None if isinstance(parent, Absent) else Guarantee.of(parent)
    is_extra = pod.ungated_as_extra and not (guarantee and pod.name in guarantee.slots)
    quota = (
        "a place in a block of extras, which Kueue can take back"
        if is_extra
        else "a place in its job's guarantee"
    )
    if parent is Absent.MISSING and block is Absent.MISSING:
        quota = "no quota, since no Workload covers it"
    if pod.ready:
        return Summary(State.RUNNING, f"It runs, with {quota}.")
    if gated := gates.of_pod(pod):
        return replace(gated, cause=f"It has {quota}. {gated.cause}")
    look = f"Quota does not guarantee a node. Run `kubectl describe pod {pod.name} -n {pod.ref.namespace}`."
    return Summary(ExplainReason.PODS_NOT_READY, f"It has {quota}, but is not ready.", look)


def _gated(inspection: Inspection, pod: Pod, block: Block | Absent, guarantee: Guarantee | None) -> Summary:
    if block is Absent.FORBIDDEN:
        return Summary(
            State.PENDING, "It waits for quota. Only its block tells why, and you may not list Workloads."
        )
    if guarantee is None and not (pod.has_no_queued_driver or _is_queued_alone(inspection, pod, block)):
        return Summary(State.STOPPING, "Its job has no run with quota, so it will not start.")
    if obstacle := _obstacle(inspection, pod):
        return obstacle
    own = None if isinstance(block, Absent) else block
    return executors.why_it_waits(inspection, guarantee, pod, own)


def _is_queued_alone(inspection: Inspection, pod: Pod, block: Block | Absent) -> bool:
    """Return whether the pod's job runs without a Workload, so that the pod is queued as in client mode."""
    if _workload(inspection, pod.guarantee_name) is not Absent.MISSING:
        return False
    try:
        return isinstance(block, Block) or bool(
            client_mode.survivors(inspection.reads_of(Group.of(pod)), [pod])
        )
    except Forbidden:
        return True


def _obstacle(inspection: Inspection, pod: Pod) -> Summary | None:
    """Return the Warning that Usher would now give this executor, or one like it. It has no marks to read."""
    group = Group.of(pod)
    step = decide_with(GroupSnapshot(group), inspection.client.for_rules, utc_now)[1]
    if not (isinstance(step, Write) and isinstance(step.change, Announce)):
        return None
    event = step.change.event
    alike = {each.name for each in inspection.reads_of(group).waiting() if each.shape == pod.shape}
    # The Warning on a client-mode session's settings is only advice, and blocks no executor.
    if event["reason"] == Reason.CLIENT_MODE_SETTINGS or event["involvedObject"]["name"] not in alike:
        return None
    return Summary(Reason(event["reason"]), sentence(event["message"]))


def _other(pod: Pod) -> Summary:
    if spark_pods.KUEUES_PODS.selects(pod.labels):
        look = f"Run `kubectl get {WORKLOADS.qualified_name} -n {pod.ref.namespace}`."
        return Summary(
            ExplainReason.NOT_QUEUED, "Kueue's own pod integration queues it, and not Usher.", look
        )
    if (job := _job_of(pod)) or spark_pods.is_charged(pod):
        cause = f"It is a pod of {job or 'a queued job'}, and is not queued by itself."
        if gated := gates.of_pod(pod):
            return replace(gated, cause=f"{cause} {gated.cause}")
        command = f"explain {job}" if job else "list"
        return Summary(ExplainReason.NOT_QUEUED, cause, f"Run `usher {command} -n {pod.ref.namespace}`.")
    if not spark_pods.SPARK_PODS.selects(pod.labels):
        cause = "It is neither a Spark driver nor an executor, and belongs to no job that Usher knows."
        return Summary(ExplainReason.NOT_QUEUED, cause, "Kueue's pod integration queues such pods.")
    if pod.queue:
        cause = (
            "It names a queue, but no admission policy gated it, and a pod cannot be gated once it exists."
        )
        return Summary(ExplainReason.NOT_QUEUED, cause, f"{_INSTALL}, and submit the job again.")
    role = pod.labels[spark_pods.ROLE_LABEL]
    return Summary(
        ExplainReason.NOT_QUEUED,
        f"It is a Spark {role} that was created with no queue, and a pod cannot be gated once it exists.",
        f"Submit the job again with `--conf spark.kubernetes.{role}.label.{names.QUEUE_LABEL}=NAME`, or in a "
        f"namespace that has a LocalQueue {names.DEFAULT_QUEUE!r}. Both need `usher install --spark-submit`.",
    )


def _job_of(pod: Pod) -> str:
    named = ((kind.resource, spark_pods.job_name(pod, kind)) for kind in installed_kinds())
    jobs = [f"{kind_name(resource)}/{name}" for resource, name in named if name]
    if spark_pods.SPARK_PODS.selects(pod.labels) and not spark_pods.is_driver(pod):
        jobs += [f"pod/{owner.name}" for owner in pod.metadata.owner_references if owner.kind == PODS.kind]
    return next(iter(jobs), "")
