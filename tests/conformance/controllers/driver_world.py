"""A LiveElasticWorld whose jobs are driver pods. The shipped policy gates them and their executors."""

from tests.conformance.elastic.elastic_world import LiveElasticWorld
from tests.conformance.spark_pods import executor_labels, reference_to, submit_driver
from tests.deploy import spark_pods
from tests.harness.drivers import DriverPods


class LiveDriverWorld(LiveElasticWorld):
    def __init__(self, installation):
        super().__init__(installation, DriverPods())

    def submit(self, name="job", *, workers=2, spec=None, annotations=None):
        settings = {"spark.executor.instances": str(workers)} | (spec or {}).get("sparkConf", {})
        return submit_driver(self.admin, self.namespace, name, spark_pods.QUEUE, settings, annotations)

    def driver_of(self, job="job"):
        return job

    def driver_runs(self, job="job"):
        self.reaches("Running", job)
        self.operator.set_phase(self.pod(job), "Running")

    def _executor(self, job, name):
        driver = self.pod(job)
        pod = spark_pods.executor(executor_labels(driver), owner=reference_to(driver))
        pod["metadata"] |= {"namespace": self.namespace, "name": name}
        return pod
