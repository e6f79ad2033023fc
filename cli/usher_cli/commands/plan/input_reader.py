"""The rules' reads, answered as a cluster would that had no job but this one."""

from usher_cli.commands.plan.input_objects import InputObjects
from usher_core.model import resources
from usher_core.model.manifest import Manifest
from usher_core.model.resources import LIMIT_RANGES, PRIORITY_CLASSES, Ref
from usher_core.rules.job import Job
from usher_core.rules.steps import Absent, Answer, Get, Read
from usher_core.rules.workload import priority

_CLASSES = (resources.WORKLOAD_PRIORITY_CLASSES, PRIORITY_CLASSES, resources.RUNTIME_CLASSES)
_QUEUEING = (resources.LOCAL_QUEUES, resources.CLUSTER_QUEUES, resources.COHORTS, resources.RESOURCE_FLAVORS)


class InputReader:
    def __init__(self, job: Job, inputs: InputObjects) -> None:
        self._job, self._inputs = job, inputs
        self.assumed: list[Ref] = []
        """The classes that were asked for and are out of sight. Each was given as an empty one."""

    def __call__(self, read: Read) -> Answer:
        if isinstance(read, Get):
            return self._get(read.ref)
        if read.resource == LIMIT_RANGES:
            return self._inputs.all(LIMIT_RANGES, self._inputs.namespace_of(self._job))
        if read.resource in _QUEUEING:
            return self._inputs.all(read.resource)
        if read.resource != PRIORITY_CLASSES:
            return []
        found = self._inputs.all(PRIORITY_CLASSES)
        are_all = self._inputs.is_live and self._inputs.may_list(PRIORITY_CLASSES)
        # The cluster may have a default all the same, so the priority is unknown and not 0.
        return (
            found if are_all or any(read.parse(each).global_default for each in found) else Absent.FORBIDDEN
        )

    def _get(self, ref: Ref) -> Manifest | Absent:
        if ref == self._job.ref:
            return self._job.manifest
        if ref.resource in _QUEUEING:
            namespace = self._inputs.namespace_of(self._job) if ref.resource.namespaced else ""
            queueing = self._inputs.get(Ref(ref.resource, namespace, ref.name))
            # A queue that is out of sight is taken to have room for the whole default guarantee.
            return Absent.MISSING if isinstance(queueing, Absent) else queueing
        if ref.resource not in (*_CLASSES, resources.NAMESPACES):
            return Absent.MISSING
        found = self._inputs.get(ref)
        if not isinstance(found, Absent):
            return found
        # A class that the input lacks may well be in the cluster. Few have one named default, though.
        if ref == priority.DEFAULT_CLASS or (found is Absent.MISSING and self._inputs.is_live):
            return Absent.MISSING
        self.assumed.append(ref)
        return {"metadata": {"name": ref.name}}
