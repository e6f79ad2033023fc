"""The charge that an application shows, as LimitRanges and RuntimeClasses change. The tests play Kueue."""

import json

from tests.harness.jobs import ApacheClusters
from tests.harness.scripted import condition
from tests.harness.world import World
from usher_core.model import names
from usher_core.model.resources import LIMIT_RANGES, RUNTIME_CLASSES, Ref

SIDECAR = {"containers": [{"name": "spark"}, {"name": "logs"}]}


def figure(world):
    return json.loads(world.job()["metadata"]["annotations"].get(names.REQUESTS_ANNOTATION, "null"))


def limit_range(world, **limit):
    return world.create(LIMIT_RANGES, "house-rules", spec={"limits": [{"type": "Container", **limit}]})


def remove(world, manifest, resource):
    metadata = manifest["metadata"]
    world.admin.delete(Ref(resource, metadata.get("namespace", ""), metadata["name"]), None)
    return world.usher.notify(manifest, "delete")


def test_the_figure_follows_a_limit_range_and_the_workload_does_not(world):
    workload = world.queued(spec=world.jobs.worker_pods(**SIDECAR))
    assert figure(world) == {"cpu": "3", "memory": "4224Mi"}

    rules = limit_range(world, defaultRequest={"cpu": "250m"})
    assert world.usher.notify(rules, "add") == 204
    assert (figure(world), world.workload()) == ({"cpu": "3500m", "memory": "4224Mi"}, workload)
    assert world.usher.requests_during(world.reconcile) == ["get workloads"]

    remove(world, rules, LIMIT_RANGES)
    assert (figure(world)["cpu"], world.workload()) == ("3", workload)


def test_the_figure_follows_an_edit_and_a_lost_event(world):
    world.queued(spec=world.jobs.worker_pods(**SIDECAR))
    world.usher.notify(world.edit(world.jobs.resized(4)))
    assert figure(world)["cpu"] == "5"
    limit_range(world, defaultRequest={"cpu": "250m"})
    world.usher.sweep()
    assert figure(world)["cpu"] == "6"


def test_once_quota_is_reserved_the_figure_is_the_admissions(world):
    world.queued(spec=world.jobs.worker_pods(**SIDECAR))
    usage = {"driver": {"cpu": "1"}, "executor": {"cpu": "2200m"}}
    world.kueue.admit(usage=usage, checks=[{"name": "capacity", "state": "Pending"}])
    world.usher.notify(world.workload())
    assert world.usher.requests_during(world.reconcile) == ["get workloads"]
    world.usher.notify(limit_range(world, defaultRequest={"cpu": "250m"}), "add")
    assert figure(world) == {"cpu": "3200m"}

    world.kueue.admit(usage=usage, checks=[{"name": "capacity", "state": "Ready"}])
    world.usher.sweep()
    assert (world.suspended(), figure(world)) == (False, {"cpu": "3200m"})

    world.kueue.evict()
    world.reconcile()
    world.operator.stop()
    world.reconcile()
    assert (world.state(), figure(world)["cpu"]) == ("Pending", "3500m")


def test_a_missing_runtime_class_is_named_and_clears_when_it_is_created(world):
    world.usher.notify(world.submit(spec=world.jobs.worker_pods(runtimeClassName="sandboxed")))
    assert (world.state(), world.warnings(), world.workloads()) == ("Waiting", ["RuntimeClassNotFound"], [])
    assert world.reasons() == ["RuntimeClassNotFound"]

    created = world.create(
        RUNTIME_CLASSES, "sandboxed", handler="kata", overhead={"podFixed": {"cpu": "250m"}}
    )
    world.usher.notify(created, "add", "ref")
    assert (world.state(), figure(world)["cpu"]) == ("Pending", "3500m")
    assert "overhead" not in json.dumps(world.workload()["spec"])


def test_a_limit_range_that_would_reject_the_pods_parks_the_same_workload(world):
    uid = world.queued()["metadata"]["uid"]
    rules = limit_range(world, max={"memory": "1Gi"})
    world.usher.notify(rules, "add")
    assert (world.state(), world.warnings()) == ("Waiting", ["LimitRangeViolated"])
    assert world.reasons() == ["LimitRangeViolated"]
    assert condition(world.workload(), "QuotaReserved") == ("False", "OnHold")

    remove(world, rules, LIMIT_RANGES)
    assert (world.state(), world.workload()["metadata"]["uid"]) == ("Pending", uid)
    assert condition(world.workload(), "QuotaReserved") == ("False", "PendingEvaluation")


def test_workers_that_request_nothing_are_refused_until_a_limit_range_sizes_them(any_sandbox):
    with World(any_sandbox, ApacheClusters()) as world:
        world.usher.notify(
            world.submit(workers=500, spec=world.jobs.worker_pods(containers=[{"name": "worker"}]))
        )
        assert (world.state(), world.workloads()) == ("SchedulingFailure", [])
        assert world.reasons() == ["SchedulingFailure", "SizeEstimated"]

        rules = limit_range(world, defaultRequest={"cpu": "1"})
        world.usher.notify(rules, "add")
        assert (world.state(), figure(world)["cpu"]) == ("Pending", "501")

        world.admin.delete(Ref(LIMIT_RANGES, world.namespace, rules["metadata"]["name"]), None)
        world.kueue.admit()
        world.usher.notify(world.workload())
        assert (world.suspended(), world.state()) == (True, "SchedulingFailure")


def test_unreadable_defaults_show_no_figure_rather_than_a_wrong_one(world):
    blind = world.replica_forbidden("limitranges")
    blind.notify(world.submit())
    assert (world.state(), figure(world), world.warnings()) == ("Pending", None, ["PodDefaultsUnreadable"])
    assert blind.requests_during(lambda: blind.notify(world.job())) == ["get workloads"]
    world.usher.sweep()
    assert figure(world)["cpu"] == "3"


def test_the_figure_of_a_scheduling_failure_follows_too(world):
    world.usher.notify(world.submit(spec=world.jobs.worker_pods(**SIDECAR, priorityClassName="nope")))
    world.usher.notify(limit_range(world, defaultRequest={"cpu": "250m"}), "add")
    assert (world.state(), figure(world)["cpu"]) == ("SchedulingFailure", "3500m")
