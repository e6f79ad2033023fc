"""Where a real Kueue puts a job's pods. The nodes, the operator and its pods are scripted."""

from tests.conformance.nodes import HOSTNAME, add_node
from tests.conformance.spark_pods import create_pods_as_written
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.resources import TOPOLOGIES

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}


def placement(ns, name):
    specs = [pod_set.template["spec"] for pod_set in ns.kind.pod_sets(ns.job(name))]
    return [(spec.get("nodeSelector"), spec.get("tolerations")) for spec in specs]


def test_a_job_gets_the_flavor_that_has_room_and_nothing_of_an_earlier_one(ns, operator, steps, quota, wait):
    spot = {"nodeLabels": {"pool": "spot"}, "tolerations": [SPOT]}
    quota.queue(cpus=3, flavors={"steady": {"nodeLabels": {"pool": "steady"}}, "spot": spot})
    for name in ("first", "second"):
        ns.submit(name)
        steps.runs(name)
    assert placement(ns, "first") == [({"pool": "steady"}, None)] * 2
    assert placement(ns, "second") == [({"pool": "spot"}, [SPOT])] * 2

    operator.stop("first", "succeeded")
    wait.reaches("Finished", "first")
    ns.edit_workload({"spec": {"active": False}}, "second")
    steps.is_evicted("Deactivated", "second")
    wait.reaches("Pending", "second")
    ns.edit_workload({"spec": {"active": True}}, "second")
    steps.runs("second")
    assert placement(ns, "second") == [({"pool": "steady"}, None)] * 2


def test_kueue_ungates_the_pods_onto_the_one_rack_that_holds_all_workers(ns, operator, quota, wait):
    pool, topology = {"pool": ns.name}, ns.own("racks")
    for node, rack in {"a1": "a", "b1": "b", "b2": "b"}.items():
        add_node(ns, ns.own(node), pool | {"rack": rack}, cpus=2)
    ns.create(TOPOLOGIES, topology, spec={"levels": [{"nodeLabel": "rack"}, {"nodeLabel": HOSTNAME}]})
    quota.queue(cpus=10, flavors={"racked": {"nodeLabels": pool, "topologyName": topology}})
    ns.submit(workers=4, spec=ns.jobs.worker_annotations({"kueue.x-k8s.io/podset-required-topology": "rack"}))
    wait.reaches("Running")

    created = create_pods_as_written(ns)
    gates = [{gate["name"] for gate in pod["spec"]["schedulingGates"]} for pod in created]
    assert gates == [{names.TOPOLOGY_GATE}, *[{names.TOPOLOGY_GATE, names.QUOTA_GATE}] * 4]
    wait.until(lambda: not any(dig(pod, "spec", "schedulingGates") for pod in operator.pods()))
    hosts = {
        role: sorted(pod["spec"]["nodeSelector"][HOSTNAME] for pod in operator.pods(role=role))
        for role in (ns.jobs.leader, ns.jobs.workers)
    }
    assert hosts == {
        ns.jobs.leader: [ns.own("a1")],
        ns.jobs.workers: [ns.own(node) for node in ("b1", "b1", "b2", "b2")],
    }
