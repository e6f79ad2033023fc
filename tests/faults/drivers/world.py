"""A judged world whose jobs are driver pods, beside a notebook whose executors have no queued driver."""

import json

from tests.faults.drivers import promises
from tests.faults.drivers.jobs import DriverJob, Notebook
from tests.faults.drivers.rest import check_driver
from tests.faults.elastic.facts import in_client_mode, is_executor, name, slots
from tests.faults.elastic.world import ElasticJudgedWorld
from tests.faults.promises import deleting, is_true
from tests.harness.drivers import DriverPods
from tests.harness.scripted import SECRET


class DriverJudgedWorld(ElasticJudgedWorld):
    job_class = DriverJob

    def __init__(self, sandbox):
        super().__init__(sandbox, DriverPods())
        self.notebook = Notebook(self)

    def job_of_executor(self, pod):
        spark_app = pod["metadata"]["labels"]["spark-app-selector"]
        return self.notebook if in_client_mode(pod) else self.tracked[spark_app]

    def goes_before_its_driver(self, pod, guarantee):
        ending = guarantee and (deleting(guarantee) or is_true(guarantee, "Evicted"))
        return ending and name(pod) in slots(guarantee)

    def drivers(self):
        return [*super().drivers(), self.notebook.driver]

    def judge(self, call, before, after, seen):
        assert SECRET not in json.dumps(call.body), "more than sizes left a ConfigMap or a pod"
        if call.plural == "pods" and not is_executor(before):
            promises.judge_driver_write(self.tracked[name(before)], call, before, after, seen)
        else:
            super().judge(call, before, after, seen)
        promises.judge_cover(self.subject)

    def settle(self, replica=None):
        super().settle(replica)
        check_driver(self.subject)
