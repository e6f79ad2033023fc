"""Installs Kubeflow's real operator, and follows an application that it runs on the sandbox's node."""

from contextlib import contextmanager

from tests.conformance.enforcement import enforce_policies
from tests.conformance.history import is_live, needs_quota
from tests.conformance.installation import install, program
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


class ApplicationsWithImage(KubeflowApplications):
    def spec(self, workers):
        return super().spec(workers) | {"image": "spark"}


class Application:
    """Reads an application's pods and state, and waits for the operator to move them."""

    def __init__(self, ns, wait, judge):
        self.ns, self.wait, self.judge = ns, wait, judge

    def pods(self, name="job", role=None):
        selector = f"{self.ns.kind.pod_label}={name}" + (f",spark-role={role}" if role else "")
        return list(self.ns.admin.list(PODS, self.ns.name, selector))

    def live_pods(self, name="job"):
        return [pod["metadata"]["name"] for pod in self.pods(name) if is_live(pod)]

    def drivers(self, name="job"):
        """Return the UID of each driver that the job has had, in order."""
        pods = (pod["metadata"] for pod in self.judge.versions(PODS))
        return list(dict.fromkeys(pod["uid"] for pod in pods if pod["name"] == f"{name}-driver"))

    def reported(self, name="job"):
        return dig(self.ns.job(name), "status", "applicationState", "state")

    def reports(self, state, name="job"):
        self.wait.until(lambda: self.reported(name) == state, name)

    def runs(self, name="job", workers=2, after=None):
        """Wait until all agree that the job runs, with another driver than `after`. Return the driver."""

        def all_running():
            # The application owns the executors of an earlier driver too, so they stay after their end.
            pods = [pod for pod in self.pods(name) if is_live(pod)]
            if after and any(pod["metadata"]["uid"] == after["metadata"]["uid"] for pod in pods):
                return False
            phases = [(pod["status"]["phase"], "deletionTimestamp" in pod["metadata"]) for pod in pods]
            return phases == [("Running", False)] * (1 + workers) and self.reported(name) == "RUNNING"

        self.wait.until(all_running, name)
        self.wait.reaches("Running", name)
        ready = [("True", "Started"), ("True", "Recovered")]
        self.wait.until(lambda: condition(self.ns.workload(name), "PodsReady") in ready, name)
        return self.pods(name, "driver")[0]

    def waits(self, name="job"):
        """Wait until the job is back in the queue, with nothing left of its run."""
        self.wait.until(lambda: self.ns.state(name) == "Pending" and not self.ns.has_quota(name), name)
        assert (self.ns.suspended(name), list(filter(needs_quota, self.pods(name)))) == (True, [])
        # The release does not wait for gated executors.
        self.wait.until(lambda: not self.live_pods(name), name)

    def finishes(self, outcome, name="job"):
        self.reports(outcome, name)
        self.wait.until(lambda: self.ns.state(name) == "Finished" and not self.ns.has_quota(name), name)
