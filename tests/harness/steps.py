"""Steps through a job's life, each made of a stand-in's move and Usher's answer to it."""

from tests.harness.elastic import dynamic
from tests.harness.scripted import ScriptedKueue, ScriptedOperator
from tests.harness.spark import ScriptedSpark
from tests.harness.usher import Usher
from usher_core.kinds import DRIVER_POD
from usher_core.model import names


class Steps:
    def __init__(self, ns, usher, kueue, operator, spark):
        self.ns, self.usher, self.kueue, self.operator, self.spark = ns, usher, kueue, operator, spark

    @classmethod
    def of(cls, ns, usher=None):
        """Return steps with actors of their own, for a namespace that is not the fixture `ns`."""
        usher, operator = usher or Usher.of(ns), ScriptedOperator(ns)
        return cls(ns, usher, ScriptedKueue(ns), operator, ScriptedSpark(ns, usher, operator))

    def reconcile(self, name="job"):
        """Deliver the event that the job's latest change causes."""
        return self.usher.notify(self.ns.job(name))

    def queued(self, name="job", **options):
        self.ns.submit(name, **options)
        assert self.reconcile(name) == 204
        assert self.ns.state(name) == "Pending", self.ns.message(name)
        return self.ns.workload(name)

    def started(self, name="job", *, admission=None, **options):
        self.queued(name, **options)
        self.kueue.admit(name, **(admission or {}))
        assert self.usher.notify(self.ns.workload(name)) == 204
        assert not self.ns.suspended(name), self.ns.message(name)

    def running(self, name="job", **options):
        self.started(name, **options)
        if self.ns.kind is DRIVER_POD:
            self.spark.enter(name, "Running")
        else:
            self.operator.run(name, options.get("workers", 2))
            assert self.reconcile(name) == 204

    def with_driver(self, name="job", *, guarantee=1, **options):
        """Start an elastic application, and run its driver but no executor."""
        self.started(name, workers=1, spec=dynamic(guarantee), **options)
        self.operator.run(name, workers=0)
        assert self.reconcile(name) == 204

    def admit(self, executor, flavor=None, **options):
        self.kueue.admit(executor, flavors={"executor": flavor}, **options)
        assert self.usher.notify(self.ns.workload(executor)) == 204

    def evict(self, name, reason="Preempted"):
        self.kueue.evict(name, reason)
        assert self.usher.notify(self.ns.workload(name)) == 204

    def finished(self, name="job"):
        """Deliver the event of the write that finished the Workload, which came before Usher labelled it."""
        workload = self.ns.workload(name)
        del workload["metadata"]["labels"][names.FINISHED_LABEL]
        assert self.usher.notify(workload) == 204

    def running_executors(self, count):
        executors = self.spark.request(count)
        for executor in executors:
            if self.ns.gated(executor) and self.ns.workload(executor):
                self.admit(executor)
            self.spark.enter(executor, "Running")
        return executors
