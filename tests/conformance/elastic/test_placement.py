"""Where a real Kueue puts places and extras."""

from tests.conformance.nodes import HOSTNAME, add_node
from usher_core.model import names
from usher_core.model.resources import TOPOLOGIES

SPOT = {"key": "spot", "operator": "Exists", "effect": "NoSchedule"}


def test_an_extra_on_another_flavor_gets_its_selector_and_tolerations_and_keeps_its_own_quota(
    ns, spark, quota, wait
):
    def placement(executor):
        spec = ns.pod(executor)["spec"]
        return spec["nodeSelector"], SPOT in spec["tolerations"]

    spot = {"nodeLabels": {"pool": "spot"}, "tolerations": [SPOT]}
    quota.queue(cpus=2, flavors={"steady": {"nodeLabels": {"pool": "steady"}}, "spot": spot})
    (placed,) = spark.starts_dynamic()
    extra = spark.grows()
    assert (placement(placed), placement(extra)) == (({"pool": "steady"}, False), ({"pool": "spot"}, True))

    spark.exits(placed)
    wait.settles()
    assert placement(spark.grows()) == ({"pool": "steady"}, False)
    assert ns.extras() == [extra]


def test_places_and_extras_go_to_the_nodes_that_a_flavor_with_topology_has_room_on(ns, spark, quota, wait):
    def host(pod):
        return ns.pod(pod)["spec"]["nodeSelector"][HOSTNAME]

    pool, topology = {"pool": ns.name}, ns.own("racks")
    nodes = [ns.own(node) for node in ("a1", "a2", "b1", "b2", "c1")]
    for node in nodes:
        add_node(ns, node, pool | {"rack": node[-2]}, cpus=1)
    ns.create(TOPOLOGIES, topology, spec={"levels": [{"nodeLabel": "rack"}, {"nodeLabel": HOSTNAME}]})
    quota.queue(cpus=10, flavors={"racked": {"nodeLabels": pool, "topologyName": topology}})
    placed = spark.starts_dynamic(guarantee=2)
    extras = [spark.grows(), spark.grows()]
    wait.is_ungated("job-driver")
    assert sorted(map(host, ["job-driver", *placed, *extras])) == nodes
    waiting = spark.asks()
    wait.executor_lacks_quota(waiting)

    # A running extra cannot change its node, so the place goes to the one that waits.
    freed = host(placed[0])
    spark.exits(placed[0])
    spark.executor_runs(waiting)
    wait.until(lambda: (ns.extras(), len(ns.blocks())) == (extras, 2))
    assert host(waiting) == freed
    assert ns.pod(waiting)["metadata"]["labels"][names.POD_SET_LABEL] == "executor"
