"""How the rig plays and judges elastic jobs."""

from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

from tests.faults.elastic import moves, promises
from tests.faults.elastic.executors import Executors
from tests.faults.elastic.facts import is_block, is_executor
from tests.faults.elastic.jobs import ElasticJob
from tests.faults.elastic.priorities import judge_order
from tests.faults.elastic.rest import check_executors
from tests.faults.promises import admissible, judge_write
from tests.faults.rig import Suite, rig_for


def judge(rig, call, before, after, seen):
    written = before or after
    if is_executor(written):
        promises.judge_executor_write(rig, call, before, after, seen)
    elif is_block(written):
        promises.judge_block_write(rig, before, after, seen)
    else:
        judge_write(rig, call, before, after, seen)
        if call.plural == "workloads":
            promises.judge_guarantee_write(rig, before, after)
            promises.judge_losses(rig, before, after)
        elif call.plural != "pods":
            promises.judge_job_write(rig, before, after)
    if call.plural == "workloads" and before:
        promises.judge_slots(rig, before, after, seen)
    if call.plural == "workloads" and after:
        judge_order(rig, before, after, seen)
    promises.judge_cover(rig, excused=rig.executors.has_lost_its_quota)


def duties(rig, admitting):
    executors = rig.executors
    waiting = filter(admissible, executors.blocks() if admitting else ())
    return [
        *(move for _, move in moves.duties(rig)),
        *(partial(executors.admit, block) for block in waiting),
    ] or moves.replacements(rig)


def clear(rig):
    rig.executors = Executors(rig)
    for pod in rig.executors.pods():
        rig.executors.remove(pod)


@contextmanager
def rig_with_executors(sandbox, jobs, suite):
    """Yield a rig that sets Usher's clock."""
    with rig_for(sandbox, jobs, suite) as rig:
        clock = SimpleNamespace(now=lambda _: rig.executors.now)
        with patch("usher_core.model.manifest.datetime", clock):
            yield rig


ELASTIC = Suite(ElasticJob, judge, check_executors, duties, clear)
