"""A LiveWorld in which Kubeflow's real operator and the sandbox's node move by themselves too."""

from contextlib import contextmanager

from tests.conformance.enforcement import enforce_policies
from tests.conformance.history import is_live, needs_quota
from tests.conformance.installation import install, program
from tests.conformance.live_world import LiveWorld
from tests.harness.jobs import KubeflowApplications
from tests.harness.scripted import condition
from usher_cli.sandbox import SparkOperator
from usher_core.model.manifest import dig
from usher_core.model.resources import PODS


def operator_binary():
    return program("USHER_SPARK_OPERATOR_BIN", "Kubeflow's real operator")


@contextmanager
def install_with_operator(spark, **kueue):
    operator = SparkOperator(operator_binary(), spark.environment)
    with install(runtime=spark, spark_operator=operator, **kueue) as installation:
        enforce_policies(installation.sandbox)
        yield installation


class OperatorWorld(LiveWorld):
    def __init__(self, installation):
        super().__init__(installation, KubeflowApplications())
        self.operator = None

    def submit(self, name="job", *, spec=None, **options):
        return super().submit(name, spec={"image": "spark", **(spec or {})}, **options)

    def pods(self, name="job", role=None):
        selector = f"{self.kind.pod_label}={name}" + (f",spark-role={role}" if role else "")
        return list(self.admin.list(PODS, self.namespace, selector))

    def live_pods(self, name="job"):
        return [pod["metadata"]["name"] for pod in self.pods(name) if is_live(pod)]

    def drivers(self, name="job"):
        """The UID of each driver that the job has had, in order."""
        pods = (pod["metadata"] for pod in self.versions(PODS))
        return list(dict.fromkeys(pod["uid"] for pod in pods if pod["name"] == f"{name}-driver"))

    def reported(self, name="job"):
        return dig(self.job(name), "status", "applicationState", "state")

    def reports(self, state, name="job"):
        self.until(lambda: self.reported(name) == state, name)

    def runs(self, name="job", workers=2, after=None):
        """Waits until all agree that the job runs, with another driver than `after`. Returns the driver."""

        def all_running():
            # The application owns the executors of an earlier driver too, so they stay after their end.
            pods = [pod for pod in self.pods(name) if is_live(pod)]
            if after and any(pod["metadata"]["uid"] == after["metadata"]["uid"] for pod in pods):
                return False
            phases = [(pod["status"]["phase"], "deletionTimestamp" in pod["metadata"]) for pod in pods]
            return phases == [("Running", False)] * (1 + workers) and self.reported(name) == "RUNNING"

        self.until(all_running, name)
        self.reaches("Running", name)
        ready = [("True", "Started"), ("True", "Recovered")]
        self.until(lambda: condition(self.workload(name), "PodsReady") in ready, name)
        return self.pods(name, "driver")[0]

    def waits(self, name="job"):
        """Until it is back in the queue, with nothing left of its run."""
        self.until(lambda: self.state(name) == "Pending" and not self.has_quota(name), name)
        assert (self.suspended(name), list(filter(needs_quota, self.pods(name)))) == (True, [])
        # The release does not wait for gated executors.
        self.until(lambda: not self.live_pods(name), name)

    def finishes(self, outcome, name="job"):
        self.reports(outcome, name)
        self.until(lambda: self.state(name) == "Finished" and not self.has_quota(name), name)
