"""Two jobs that the released version gives one Workload name. The test plays Kueue and the operator."""

from itertools import count

from tests.harness.jobs import RenderJobs
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from tests.harness.usher import Usher
from tests.upgrade.released import workload_name
from usher_core.model import names
from usher_core.model.resources import WORKLOADS, Ref


def colliding_jobs(ns):
    """The API server chooses the UIDs, so it takes about 1,300 jobs until two of the short hashes agree."""
    resource, by_workload = ns.kind.resource, {}
    for number in count():
        name = f"{'nightly-render-' * 3}shot-{number}"
        shared = workload_name(resource, name, ns.create(resource, name)["metadata"]["uid"])
        if by_workload.setdefault(shared, name) != name:
            break
    pair = by_workload[shared], name
    path = f"/apis/{resource.api_version}/namespaces/{ns.name}/{resource.plural}"
    ns.admin.request("DELETE", path, query={"fieldSelector": ",".join(f"metadata.name!={n}" for n in pair)})
    for name in pair:
        ns.edit(ns.jobs.spec(2), name)
    return shared, *pair


def queue_under(ns, usher, name, shared):
    usher.notify(ns.label(names.QUEUE_LABEL, "team", name))
    workload, ref = ns.edit_workload({"metadata": {"finalizers": None}}, name), ns.workload_ref(name)
    ns.admin.delete(ref, None)
    metadata = {key: workload["metadata"][key] for key in ("labels", "annotations", "ownerReferences")}
    ns.create(WORKLOADS, shared, metadata | {"finalizers": [names.FINALIZER]}, spec=workload["spec"])


def test_each_has_its_own_admission_eviction_and_end(sandbox):
    with Namespace(sandbox, RenderJobs()) as ns:
        steps = Steps.of(ns)
        shared, older, newer = colliding_jobs(ns)
        queue_under(ns, steps.usher, older, shared)
        steps.kueue.admit(older)
        ns.label(names.QUEUE_LABEL, "team", newer)
        steps.usher.sweep()
        assert (ns.state(older), ns.state(newer)) == ("Running", "Pending")

        steps.operator.run(older)
        steps.kueue.admit(newer)
        steps.kueue.evict(older)
        steps.usher.sweep()
        assert (ns.state(older), ns.state(newer)) == ("Stopping", "Running")

        steps.operator.stop(older)
        steps.usher.sweep()
        assert (ns.state(older), ns.state(newer)) == ("Pending", "Running")

        theirs = ns.admin.get(Ref(WORKLOADS, ns.name, shared))
        Usher.of(ns, hold_answer_seconds=0).notify(ns.delete(newer), "delete")
        assert ns.workloads() == [theirs]
