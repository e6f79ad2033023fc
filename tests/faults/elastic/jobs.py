"""Applications with dynamic allocation, whose number of workers is their guarantee."""

from tests.faults.elastic.facts import usage
from tests.faults.promises import uid
from tests.faults.tracked_job import TrackedJob
from tests.harness.elastic import dynamic
from tests.harness.jobs import ApacheApplications, KubeflowApplications
from usher_core.model import names
from usher_core.model.manifest import dig


class ElasticApache(ApacheApplications):
    def resized(self, workers):
        return dynamic(workers)


class ElasticKubeflow(KubeflowApplications):
    def resized(self, workers):
        return dynamic(workers)


ELASTIC_JOBS = [ElasticApache(), ElasticKubeflow()]


class ElasticJob(TrackedJob):
    """Its `pods` are its drivers. The executors are made by `Executors`."""

    def is_placed(self, manifest, grant):
        return {"name": names.QUOTA_GATE} in (dig(manifest, *self.pod_field("schedulingGates")) or ())

    def usage(self, view):
        return {pod_set["name"]: usage(pod_set, pod_set["count"]) for pod_set in view["spec"]["podSets"]}

    def begin_submit(self):
        job = super().begin_submit()
        # A driver keeps the template that it was submitted with, whatever becomes of the job.
        unannotated = job | {"metadata": job["metadata"] | {"annotations": {}}}
        self.template = self.rig.ns.kind.pod_sets(unannotated)[-1].template
        return job

    def add_workers(self):
        return self.report("running")

    @property
    def driver(self):
        """The one that can still ask for executors, which may be that of a deleted job."""
        drivers = (pods[0] for job_uid, pods in self.pods.items() if pods)
        ended = self.pods.get(self.uid, []) if self.uid and self.over else []
        return None if self.submitting else next((d for d in drivers if uid(d) not in map(uid, ended)), None)
