"""A world with an elastic job. The tests play Kueue, the operator, Spark's driver and the kubelet."""

from tests.harness.world import World
from usher_core.model import names
from usher_core.model.errors import NotFound
from usher_core.model.manifest import dig
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, Ref
from usher_core.model.workload import Workload
from usher_core.rules.records.losses import Losses
from usher_core.rules.records.slots import Slots

# The driver requests a quarter of what an executor does, for which the default guarantee is one.
SMALL_DRIVER = {
    "spark.kubernetes.driver.request.cores": "250m",
    "spark.driver.memory": "512m",
    "spark.driver.memoryOverhead": "0",
    "spark.executor.memoryOverhead": "1g",
}


def dynamic(least=1, most=20, driver=SMALL_DRIVER):
    """A spec patch that both operators take. With the small driver, `least` is the guarantee."""
    settings = {"enabled": "true", "minExecutors": least, "maxExecutors": most}
    scaling = {f"spark.dynamicAllocation.{k}": str(v) for k, v in settings.items() if v is not None}
    return {"sparkConf": scaling | driver}


class ElasticWorld(World):
    """Each method that changes a pod or an extra also delivers the event of that change."""

    def with_driver(self, name="job", *, guarantee=1, **options):
        self.started(name, workers=1, spec=dynamic(guarantee), **options)
        self.operator.run(name, workers=0)
        assert self.reconcile(name) == 204

    def request(self, count=1, name="job", **pod):
        """Returns the names of the new executors."""
        made = self.operator.request_executors(name, count, **pod)
        assert {self.usher.notify(pod, "add") for pod in made} == {204}
        return [pod["metadata"]["name"] for pod in made]

    def admit(self, executor, flavor=None, **options):
        self.kueue.admit(executor, flavors={"executor": flavor}, **options)
        assert self.usher.notify(self.workload(executor)) == 204

    def evict(self, name, reason="Preempted"):
        self.kueue.evict(name, reason)
        assert self.usher.notify(self.workload(name)) == 204

    def enter(self, executor, phase):
        assert self.usher.notify(self.operator.set_phase(self.pod(executor), phase)) == 204

    def remove(self, name):
        pod = self.pod(name)
        self.admin.delete(self.pod_ref(name), None)
        assert self.usher.notify(pod, "delete") == 204

    def crash(self, executor, exit_code=1, reason="Error", ago=0):
        """Spark deletes the pod before the event of its crash arrives. Returns the pod in that event."""
        crashed = self.operator.crash(self.pod(executor), exit_code, reason, ago)
        self.admin.delete(self.pod_ref(executor), None)
        assert self.usher.notify(crashed) == 204
        return crashed

    def running_executors(self, count):
        executors = self.request(count)
        for executor in executors:
            if self.workload(executor):
                self.admit(executor)
            self.enter(executor, "Running")
        return executors

    def pod_ref(self, name):
        return Ref(PODS, self.namespace, name)

    def pod(self, name):
        try:
            return self.admin.get(self.pod_ref(name))
        except NotFound:
            return None

    def gated(self, executor):
        return Pod.model_validate(self.pod(executor)).gated

    def slots(self, name="job"):
        record = dig(self.workload(name), "metadata", "annotations", names.SLOTS_ANNOTATION) or ""
        return sorted(Slots.parse(record).holders)

    def losses(self, name="job"):
        return Losses.of(Workload.model_validate(self.workload(name)))

    def extras(self):
        """The names of their pods."""
        pods = (dig(each, "metadata", "annotations", names.POD_ANNOTATION) for each in self.workloads())
        return sorted(filter(None, pods))
