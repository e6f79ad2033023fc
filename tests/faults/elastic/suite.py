"""How the rig plays and judges elastic jobs."""

from functools import partial

from tests.faults.elastic import moves, promises
from tests.faults.elastic.executors import Executors
from tests.faults.elastic.facts import is_executor, is_extra
from tests.faults.elastic.jobs import ElasticJob
from tests.faults.elastic.priorities import judge_order
from tests.faults.elastic.rest import check_executors
from tests.faults.promises import FLAVORS, admissible, judge_write, uid
from tests.faults.rig import Suite


def judge(rig, call, before, after, seen):
    written = before or after
    if is_executor(written):
        promises.judge_executor_write(rig, call, before, after, seen)
    elif is_extra(written):
        promises.judge_extra_write(rig, before, after, seen)
    else:
        judge_write(rig, call, before, after, seen)
        if call.plural == "workloads":
            promises.judge_slots(rig, before, after)
            promises.judge_losses(rig, before, after)
        elif call.plural != "pods":
            promises.judge_job_write(rig, before, after)
    if call.plural == "workloads" and after:
        judge_order(rig, before, after, seen)
    promises.judge_cover(rig, excused=lambda pod: uid(pod) in rig.executors.lost)


def duties(rig, admitting):
    executors = rig.executors
    waiting = filter(admissible, executors.extras() if admitting else ())
    return [
        *(move for _, move in moves.duties(rig)),
        *(partial(executors.admit, extra) for extra in waiting),
    ] or moves.replacements(rig)


def clear(rig):
    rig.executors = Executors(rig)
    for pod in rig.executors.pods():
        rig.executors.remove(pod)


def create_queue(rig):
    rig.ns.queue([f"faults-{pool}" for pool in FLAVORS])


ELASTIC = Suite(ElasticJob, judge, check_executors, duties, clear)
