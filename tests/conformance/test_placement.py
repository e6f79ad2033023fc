"""Where a real Kueue puts a job's pods. The nodes, the operator and its pods are scripted."""

from tests.conformance.nodes import HOSTNAME, add_node
from tests.conformance.spark_pods import create_pods_as_written
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.resources import TOPOLOGIES

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}


def placement(world, name):
    specs = [pod_set.template["spec"] for pod_set in world.kind.pod_sets(world.job(name))]
    return [(spec.get("nodeSelector"), spec.get("tolerations")) for spec in specs]


def test_a_job_gets_the_flavor_that_has_room_and_nothing_of_an_earlier_one(world):
    spot = {"nodeLabels": {"pool": "spot"}, "tolerations": [SPOT]}
    world.queue(cpus=3, flavors={"steady": {"nodeLabels": {"pool": "steady"}}, "spot": spot})
    for name in ("first", "second"):
        world.submit(name)
        world.runs(name)
    assert placement(world, "first") == [({"pool": "steady"}, None)] * 2
    assert placement(world, "second") == [({"pool": "spot"}, [SPOT])] * 2

    world.operator.stop("first", "succeeded")
    world.reaches("Finished", "first")
    world.edit_workload({"spec": {"active": False}}, "second")
    world.is_evicted("Deactivated", "second")
    world.reaches("Pending", "second")
    world.edit_workload({"spec": {"active": True}}, "second")
    world.runs("second")
    assert placement(world, "second") == [({"pool": "steady"}, None)] * 2


def test_kueue_ungates_the_pods_onto_the_one_rack_that_holds_all_workers(world):
    pool, topology = {"pool": world.namespace}, world.own("racks")
    for node, rack in {"a1": "a", "b1": "b", "b2": "b"}.items():
        add_node(world, world.own(node), pool | {"rack": rack}, cpus=2)
    world.create(TOPOLOGIES, topology, spec={"levels": [{"nodeLabel": "rack"}, {"nodeLabel": HOSTNAME}]})
    world.queue(cpus=10, flavors={"racked": {"nodeLabels": pool, "topologyName": topology}})
    world.submit(
        workers=4, spec=world.jobs.worker_annotations({"kueue.x-k8s.io/podset-required-topology": "rack"})
    )
    world.reaches("Running")

    created = create_pods_as_written(world)
    gates = [{gate["name"] for gate in pod["spec"]["schedulingGates"]} for pod in created]
    assert gates == [{names.TOPOLOGY_GATE}, *[{names.TOPOLOGY_GATE, names.QUOTA_GATE}] * 4]
    world.until(lambda: not any(dig(pod, "spec", "schedulingGates") for pod in world.operator.pods()))
    hosts = {
        role: sorted(pod["spec"]["nodeSelector"][HOSTNAME] for pod in world.operator.pods(role=role))
        for role in (world.jobs.leader, world.jobs.workers)
    }
    assert hosts == {
        world.jobs.leader: [world.own("a1")],
        world.jobs.workers: [world.own(node) for node in ("b1", "b1", "b2", "b2")],
    }
