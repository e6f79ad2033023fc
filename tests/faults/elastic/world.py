"""A judged world whose jobs are elastic."""

from functools import partial

from tests.faults.elastic import moves, promises
from tests.faults.elastic.executors import Executors
from tests.faults.elastic.facts import in_client_mode, is_executor, is_extra, is_live
from tests.faults.elastic.jobs import ElasticJob
from tests.faults.elastic.priorities import judge_order
from tests.faults.elastic.rest import check_executors
from tests.faults.judged_world import NAMES, JudgedWorld
from tests.faults.promises import FLAVORS, admissible, owner, uid


class ElasticJudgedWorld(JudgedWorld):
    job_class = ElasticJob
    staged = None
    """The job, if it is as a `Stage` left it."""
    only_executors_changed = False
    """Since the last time that a sweep had nothing to write."""

    def __enter__(self):
        super().__enter__()
        self.queue([f"faults-{pool}" for pool in FLAVORS])
        return self

    @property
    def rival(self):
        """A job that only waits, in the subject's queue. Kueue would give it the flavor `spot`."""
        return self.tracked[NAMES[1]]

    def add_rival(self):
        self.any_rival = True
        self.rival.arrive(1, "faults-high")

    def clear(self):
        self.executors, self.any_rival = Executors(self), False
        for pod in self.executors.pods():
            self.executors.remove(pod)
        super().clear()
        self.only_executors_changed = False

    def workload(self, name):
        """Of a job, or by its own name."""
        return super().workload(name) if name in self.tracked else self.store.get("workloads", name)

    def job_of_executor(self, pod):
        return self.tracked[pod["metadata"]["labels"][self.kind.pod_label]]

    def goes_before_its_driver(self, pod, guarantee):
        return False

    def has_outlived_its_driver(self, pod):
        return not in_client_mode(pod) and owner(pod) not in map(uid, self.store.all("pods"))

    def has_lost_its_driver(self, pod):
        """Whether its driver's pod has ended or is gone."""
        return not in_client_mode(pod) and owner(pod) not in map(uid, filter(is_live, self.store.all("pods")))

    def drivers(self):
        """Those that can still ask for executors."""
        return [job.driver for job in self.tracked.values() if job.driver]

    def note_write(self, manifest):
        self.only_executors_changed &= bool(manifest and (is_executor(manifest) or is_extra(manifest)))

    def judge(self, call, before, after, seen):
        written = before or after
        if is_executor(written):
            promises.judge_executor_write(self, call, before, after, seen)
        elif is_extra(written):
            promises.judge_extra_write(self, before, after, seen)
        else:
            super().judge(call, before, after, seen)
            if call.plural == "workloads":
                promises.judge_slots(self, before, after)
                promises.judge_losses(self, before, after)
            elif call.plural != "pods":
                promises.judge_job_write(self, before, after)
        if call.plural == "workloads" and after:
            judge_order(self, before, after, seen)
        promises.judge_cover(self, excused=lambda pod: uid(pod) in self.executors.lost)

    def settle(self, replica=None):
        super().settle(replica)
        check_executors(self)
        self.only_executors_changed = not self.classes_unreadable

    def duties(self, admitting):
        executors = self.executors
        waiting = filter(admissible, executors.extras() if admitting else ())
        return [
            *(move for _, move in moves.duties(self)),
            *(partial(executors.admit, extra) for extra in waiting),
        ] or moves.replacements(self)

    def orphans(self):
        """Extras are checked at every rest."""
        return [w for w in self.workloads() if not is_extra(w) and owner(w) != self.job_of(w).uid]
