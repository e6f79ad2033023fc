"""Makes the reads by which an event is mapped to executors, where its payload does not show enough."""

from collections.abc import Iterator
from contextlib import suppress

from usher_core.client.cluster import Cluster
from usher_core.engine.owners import executor_in
from usher_core.model import errors, names
from usher_core.model.conditions import ConditionType
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS, Ref, is_label_value, is_object_name
from usher_core.model.selector import ALL, USHERS_WORKLOADS
from usher_core.model.view import Object
from usher_core.model.workload import Workload
from usher_core.rules.records.block import Block, Group
from usher_core.rules.records.guarantee import Guarantee
from usher_core.rules.records.slots import Slots
from usher_core.rules.snapshot import ExecutorSnapshot


def live_workload(cluster: Cluster, namespace: str, name: str) -> Workload | None:
    """Read the Workload of that name. The name may come from a label, and so be any text."""
    with suppress(errors.NotFound):
        if is_label_value(name) and is_object_name(name) and name != names.NO_GUARANTEE:
            return Workload.model_validate(cluster.get(Ref(WORKLOADS, namespace, name)))
    return None


def live_guarantee(cluster: Cluster, namespace: str, name: str) -> Guarantee | None:
    return Guarantee.of(live_workload(cluster, namespace, name))


def after_pod_deletion(cluster: Cluster, pod: Ref) -> Iterator[ExecutorSnapshot | Group]:
    """Yield the executor that a deleted pod was, if a block names it. A guarantee is left to the sweep."""
    blocks = cluster.search(WORKLOADS, pod.namespace, USHERS_WORKLOADS.has(names.GUARANTEE_LABEL))
    for block in map(Object.model_validate, blocks):
        marks = block.metadata.annotations
        if pod.name in Slots.parse(marks.get(names.SLOTS_ANNOTATION, "")):
            yield executor_in(block, pod.name)
        elif pod.name == marks.get(names.POD_ANNOTATION):
            yield from (executor_in(block, pod.name), Group.of(block))


def yielding_to(cluster: Cluster, waiting: Workload) -> list[Group]:
    """Return the groups that may have left their quota to this Workload's job."""
    key = waiting.annotation(names.EXTRAS_YIELD_ANNOTATION)
    if not (key and is_label_value(key)):
        return []
    selector = USHERS_WORKLOADS.equals(names.YIELDS_IN_LABEL, key)
    try:
        blocks = list(cluster.list(WORKLOADS, "", selector))
    except errors.Forbidden:
        blocks = list(cluster.list(WORKLOADS, waiting.metadata.namespace, selector))
    return list(dict.fromkeys(Group.of(Object.model_validate(block)) for block in blocks))


def enough_still_run(cluster: Cluster, guarantee: Guarantee, ended: Pod) -> bool:
    """Return whether as many executors run as are guaranteed, although this one has ended."""
    namespace, own = ended.ref.namespace, Group.of(ended).selector
    if guarantee.count > 1 and guarantee.expects_extras:
        # Ready blocks may make up for the empty slots, which spares counting every executor.
        empty = max(1, guarantee.free_slots + (ended.name in guarantee.slots))
        for block in map(Block.parse, cluster.list(WORKLOADS, namespace, own)):
            is_ready = block.workload.if_true(ConditionType.PODS_READY) and not block.is_ending
            if (empty := empty - bool(is_ready and block.slots.without([ended.name]))) == 0:
                return True
    running = ALL.equals("status.phase", "Running")
    return cluster.has_at_least(max(1, guarantee.count), PODS, namespace, own, running)
