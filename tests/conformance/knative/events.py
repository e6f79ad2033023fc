"""A namespace whose events go through Knative, and what the functions logged of those events."""

from contextlib import contextmanager
from itertools import count

from tests.conformance.live import live_namespace
from tests.harness.jobs import ApacheApplications
from usher_cli.sandbox.process import poll
from usher_core.model.names import QUEUE_LABEL
from usher_core.model.resources import PODS, WORKLOADS


@contextmanager
def knative_namespace(knative):
    """Yield a new namespace once its events arrive. Knative replaces every source's adapter for it."""
    with live_namespace(knative, ApacheApplications()) as ns:
        knative.until(lambda: knative.sources_know_of(ns.name))
        knative.until(knative.is_rolled_out)
        Deliveries(ns, knative).until_events_arrive()
        yield ns


class Deliveries:
    def __init__(self, ns, installation):
        self.ns, self.installation = ns, installation

    def retried(self, name="job"):
        """Return the outcomes of each event about the job or a Workload that ever got a 503."""
        entries = [
            *self._entries(f"{self.ns.kind.resource.kind} {self.ns.name}/{name}"),
            *self._about_workloads(),
        ]
        ids = {entry["event_id"] for entry in entries if entry["outcome"] == "retry"}
        return [[entry["outcome"] for entry in entries if entry["event_id"] == id_] for id_ in ids]

    def outcomes_for_pod(self, name):
        return [entry["outcome"] for entry in self._entries(f"{PODS.kind} {self.ns.name}/{name}")]

    def until_events_arrive(self):
        """An adapter can be ready before it watches, and sends nothing for what it missed."""
        self.ns.submit("probe", labels={QUEUE_LABEL: "none"})
        touches, earlier = count(), self._about_workloads()

        def arrived():
            touch = {"metadata": {"annotations": {"touch": str(next(touches))}}}
            self.ns.admin.patch(self.ns.ref("probe"), touch, None)
            if self.ns.workload("probe"):
                self.ns.edit_workload(touch, "probe")
            return poll(lambda: self._about_workloads() != earlier, 1)

        self.installation.until(arrived)
        self.ns.delete("probe")
        self.installation.until(lambda: not self.ns.workload("probe"))

    def _about_workloads(self):
        return self._entries(f"{WORKLOADS.kind} {self.ns.name}/")

    def _entries(self, prefix):
        return [entry for entry in self.installation.log() if entry["object"].startswith(prefix)]
