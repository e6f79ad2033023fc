"""One random history of the drivers of one name, their executors, and a notebook's."""

from functools import partial
from random import Random

from tests.faults.elastic import moves
from tests.faults.elastic.history import ElasticHistory
from tests.faults.promises import admissible, deleting, has_quota, is_true
from tests.faults.rig import CLASSES
from usher_core.model import names

_MARKS = (names.EXECUTOR_SIZES_ANNOTATION, names.PLACEMENT_ANNOTATION, names.REASONS_ANNOTATION)


class DriverHistory(ElasticHistory):
    def __init__(self, rig, seed):
        self.rig, self.random, self.late = rig, Random(seed), []
        self.job, self.events = rig.subject, rig.store.events

    def move(self):
        job, random = self.job, self.random
        possible = [(12, *duty) for duty in duties(job).items()] + _choices(job, random)
        for orphan in self.rig.orphans():
            possible.append((3, "Kueue finalizes an orphan", partial(job.finalize, orphan)))
        if random.random() < (0.8 if job.driver else 0.3):
            client = self.rig.notebook if random.random() < 0.2 else job
            possible = moves.possible(client, random) or possible
        ((_, name, move),) = random.choices(possible, [weight for weight, *_ in possible])
        print(name)
        move()


def duties(job):
    """What spark-submit, the kubelet and Kueue will do sooner or later."""
    if job.pod is None:
        return {}
    workload = job.workload()
    inactive = has_quota(workload) and not workload["spec"].get("active", True)
    due = {
        "reap": deleting(job.pod) and job.reap,
        "add the settings": not job.has_settings and job.add_settings,
        "launch": not (job.suspended() or job.phase) and job.launch,
        "evict inactive": inactive and not is_true(workload, "Evicted") and partial(job.evict, "Deactivated"),
    }
    return {name: move for name, move in due.items() if move}


def _choices(job, random):
    if job.pod is None:
        workers, early = random.choice([1, 2]), random.random() < 0.5
        return [(1, f"arrive, {workers=}, {early=}", partial(job.arrive, workers, with_settings=early))]
    workload, pool = job.workload(), random.choice(["spot", "on-demand"])
    priority, queue, mark = (random.choice(list(each)) for each in (CLASSES, ("team", "other"), _MARKS))
    active = workload and workload["spec"].get("active", True)
    choices = [
        (16 * admissible(workload), f"admit on {pool}", partial(job.admit, pool=pool)),
        (2 * (has_quota(workload) and not is_true(workload, "Evicted")), "evict", job.evict),
        (
            bool(workload) * (0.5 if active else 6),
            f"set active={not active}",
            partial(job.set_active, not active),
        ),
        (0.5 * bool(workload), "delete its Workload", job.delete_workload),
        (2 * bool(job.driver), "finish", job.conclude),
        (8 if job.over else 1, "delete", job.depart),
        (1, f"prioritize as {priority}", partial(job.prioritize, priority)),
        (job.suspended(), f"move to {queue}", partial(job.move_to, queue)),
        (1, f"lose {mark}", partial(job.lose_mark, mark)),
    ]
    return [choice for choice in choices if choice[0]]
