"""A LiveElasticWorld whose events go through Knative."""

from itertools import count

from tests.conformance.elastic.elastic_world import LiveElasticWorld
from usher_cli.sandbox.process import poll
from usher_core.model.names import QUEUE_LABEL
from usher_core.model.resources import PODS, WORKLOADS


class KnativeWorld(LiveElasticWorld):
    def __enter__(self):
        """Knative replaces every source's adapter when a namespace comes, as this World's just has."""
        super().__enter__()
        self.installation.until(lambda: self.installation.sources_know_of(self.namespace))
        self.installation.until(self.installation.is_rolled_out)
        self.until_events_arrive()
        return self

    def sweep(self):
        return self.installation.sweep()

    def retried(self, name="job"):
        """For each event about the job or a Workload that was ever answered with 503, all its outcomes."""
        entries = [
            *self._entries(f"{self.kind.resource.kind} {self.namespace}/{name}"),
            *self._about_workloads(),
        ]
        ids = {entry["event_id"] for entry in entries if entry["outcome"] == "retry"}
        return [[entry["outcome"] for entry in entries if entry["event_id"] == id_] for id_ in ids]

    def outcomes_for_pod(self, name):
        return [entry["outcome"] for entry in self._entries(f"{PODS.kind} {self.namespace}/{name}")]

    def until_events_arrive(self):
        """An adapter can be ready before it watches, and sends nothing for what it missed."""
        self.submit("probe", labels={QUEUE_LABEL: "none"})
        touches, earlier = count(), self._about_workloads()

        def arrived():
            touch = {"metadata": {"annotations": {"touch": str(next(touches))}}}
            self.admin.patch(self.ref("probe"), touch, None)
            if self.workload("probe"):
                self.edit_workload(touch, "probe")
            return poll(lambda: self._about_workloads() != earlier, 1)

        self.installation.until(arrived)
        self.delete("probe")
        self.installation.until(lambda: not self.workload("probe"))

    def _about_workloads(self):
        return self._entries(f"{WORKLOADS.kind} {self.namespace}/")

    def _entries(self, prefix):
        return [entry for entry in self.installation.log() if entry["object"].startswith(prefix)]
