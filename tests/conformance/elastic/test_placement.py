"""Where a real Kueue puts places and extras."""

from tests.conformance.nodes import HOSTNAME, add_node
from usher_core.model import names
from usher_core.model.resources import TOPOLOGIES

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}


def test_an_extra_on_another_flavor_gets_its_selector_and_tolerations_and_keeps_its_own_quota(world):
    def placement(executor):
        spec = world.pod(executor)["spec"]
        return spec["nodeSelector"], SPOT in spec["tolerations"]

    spot = {"nodeLabels": {"pool": "spot"}, "tolerations": [SPOT]}
    world.queue(cpus=2, flavors={"steady": {"nodeLabels": {"pool": "steady"}}, "spot": spot})
    (placed,) = world.starts_dynamic()
    extra = world.grows()
    assert (placement(placed), placement(extra)) == (({"pool": "steady"}, False), ({"pool": "spot"}, True))

    world.exits(placed)
    world.settles()
    assert placement(world.grows()) == ({"pool": "steady"}, False)
    assert list(world.extras()) == [extra]


def test_places_and_extras_go_to_the_nodes_that_a_flavor_with_topology_has_room_on(world):
    def host(pod):
        return world.pod(pod)["spec"]["nodeSelector"][HOSTNAME]

    pool, topology = {"pool": world.namespace}, world.own("racks")
    nodes = [world.own(node) for node in ("a1", "a2", "b1", "b2", "c1")]
    for node in nodes:
        add_node(world, node, pool | {"rack": node[-2]}, cpus=1)
    world.create(TOPOLOGIES, topology, spec={"levels": [{"nodeLabel": "rack"}, {"nodeLabel": HOSTNAME}]})
    world.queue(cpus=10, flavors={"racked": {"nodeLabels": pool, "topologyName": topology}})
    placed = world.starts_dynamic(guarantee=2)
    extras = [world.grows(), world.grows()]
    world.is_ungated("job-driver")
    assert sorted(map(host, ["job-driver", *placed, *extras])) == nodes
    waiting = world.asks()
    world.waits_for_quota(waiting)

    # A running extra cannot change its node, so the place goes to the one that waits.
    freed = host(placed[0])
    world.exits(placed[0])
    world.executor_runs(waiting)
    world.until(lambda: set(world.extras()) == set(extras))
    assert host(waiting) == freed
    assert world.pod(waiting)["metadata"]["labels"][names.POD_SET_LABEL] == "executor"
