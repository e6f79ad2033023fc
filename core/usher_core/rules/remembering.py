"""What a process may carry from one reconcile to the next. Losing any of it costs only requests."""

from collections.abc import Sequence

from usher_core.model.names import State
from usher_core.model.resources import (
    CLUSTER_QUEUES,
    LIMIT_RANGES,
    LOCAL_QUEUES,
    PRIORITY_CLASSES,
    RESOURCE_FLAVORS,
    RUNTIME_CLASSES,
    WORKLOAD_PRIORITY_CLASSES,
    WORKLOADS,
    Ref,
)
from usher_core.rules.actions import Action
from usher_core.rules.steps import Absent, Answer, Done, Get, Read, Write

_SHARED_BY_JOBS = (
    *(WORKLOAD_PRIORITY_CLASSES, PRIORITY_CLASSES, RESOURCE_FLAVORS, RUNTIME_CLASSES),
    *(LOCAL_QUEUES, CLUSTER_QUEUES),
)
_TOWARDS_A_START = (
    Action.CREATE_WORKLOAD,
    Action.RECORD_START,
    Action.START,
    Action.CLAIM_PLACE,
    Action.UNGATE,
)


def may_keep(read: Read, answer: Answer) -> bool:
    """Only what exists. One `kubectl apply` may create a class, and a moment later the job that needs it."""
    if isinstance(answer, Absent):
        return False
    if isinstance(read, Get):
        return read.ref.resource in _SHARED_BY_JOBS
    if read.shared_from is not None:
        return isinstance(answer, list) and len(answer) >= read.shared_from
    if read.resource == PRIORITY_CLASSES:
        return any(isinstance(each, dict) and each.get("globalDefault") for each in answer)
    return read.resource == LIMIT_RANGES and bool(answer)


def may_rest_on_kept_answers(step: Write | Done) -> bool:
    """Nothing is refused, warned of or given back for a cause that someone may just have mended."""
    if isinstance(step, Write) and step.action is not Action.MARK:
        return step.action in _TOWARDS_A_START
    return step.report is None or step.report.state in (State.PENDING, State.RUNNING)


def leaves_nothing_for_its_events(job: Ref, written: Sequence[Ref], done: Done) -> bool:
    """Whether the events about the versions that a reconcile read and wrote can be ignored.

    A write on a Workload may rest on an old read of the job, and its event is what brings that to light.
    A later write on the job has done so already, by its precondition.
    """
    wrote_workload = any(ref.resource == WORKLOADS for ref in written)
    return wrote_workload and written[-1] == job and not done.look_again
