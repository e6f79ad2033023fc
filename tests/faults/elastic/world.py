"""A judged world whose jobs are elastic."""

from functools import partial

from tests.faults.elastic import moves, promises
from tests.faults.elastic.executors import Executors
from tests.faults.elastic.facts import is_executor, is_extra
from tests.faults.elastic.jobs import ElasticJob
from tests.faults.elastic.rest import check_executors
from tests.faults.judged_world import JudgedWorld
from tests.faults.promises import admissible, owner, uid


class ElasticJudgedWorld(JudgedWorld):
    job_class = ElasticJob
    staged = None
    """The job, if it is as a `Stage` left it."""
    only_executors_changed = False
    """Since the last time that a sweep had nothing to write."""

    def clear(self):
        self.executors = Executors(self)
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
        """That is a cause to delete it only where the driver is the job."""
        return False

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
                promises.judge_places(self, before, after)
            elif call.plural != "pods":
                promises.judge_job_write(self, before, after)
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
