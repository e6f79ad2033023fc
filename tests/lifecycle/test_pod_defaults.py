"""The charge that an application shows, as LimitRanges and RuntimeClasses change. The tests play Kueue."""

import json

import pytest

from tests.harness.jobs import ApacheClusters
from tests.harness.scripted import condition
from tests.harness.usher import Usher, at_most
from usher_core.model import names
from usher_core.model.resources import LIMIT_RANGES, RUNTIME_CLASSES, Ref

SIDECAR = {"containers": [{"name": "spark"}, {"name": "logs"}]}


def figure(ns):
    return json.loads(ns.job()["metadata"]["annotations"].get(names.REQUESTS_ANNOTATION, "null"))


def limit_range(ns, **limit):
    return ns.create(LIMIT_RANGES, "house-rules", spec={"limits": [{"type": "Container", **limit}]})


def remove(ns, usher, manifest, resource):
    metadata = manifest["metadata"]
    ns.admin.delete(Ref(resource, metadata.get("namespace", ""), metadata["name"]), None)
    return usher.notify(manifest, "delete")


def test_the_figure_follows_a_limit_range_and_the_workload_does_not(ns, usher, steps):
    workload = steps.queued(spec=ns.jobs.worker_pods(**SIDECAR))
    assert figure(ns) == {"cpu": "3", "memory": "4224Mi"}

    rules = limit_range(ns, defaultRequest={"cpu": "250m"})
    assert usher.notify(rules, "add") == 204
    assert (figure(ns), ns.workload()) == ({"cpu": "3500m", "memory": "4224Mi"}, workload)
    assert at_most(usher.requests_during(steps.reconcile), "get workloads")

    remove(ns, usher, rules, LIMIT_RANGES)
    assert (figure(ns)["cpu"], ns.workload()) == ("3", workload)


def test_the_figure_follows_an_edit_and_a_lost_event(ns, usher, steps):
    steps.queued(spec=ns.jobs.worker_pods(**SIDECAR))
    usher.notify(ns.edit(ns.jobs.resized(4)))
    assert figure(ns)["cpu"] == "5"
    limit_range(ns, defaultRequest={"cpu": "250m"})
    usher.sweep()
    assert figure(ns)["cpu"] == "6"


def test_once_quota_is_reserved_the_figure_is_the_admissions(ns, usher, kueue, operator, steps):
    steps.queued(spec=ns.jobs.worker_pods(**SIDECAR))
    usage = {"driver": {"cpu": "1"}, "executor": {"cpu": "2200m"}}
    kueue.admit(usage=usage, checks=[{"name": "capacity", "state": "Pending"}])
    usher.notify(ns.workload())
    assert at_most(usher.requests_during(steps.reconcile), "get workloads")
    usher.notify(limit_range(ns, defaultRequest={"cpu": "250m"}), "add")
    assert figure(ns) == {"cpu": "3200m"}

    kueue.admit(usage=usage, checks=[{"name": "capacity", "state": "Ready"}])
    usher.sweep()
    assert (ns.suspended(), figure(ns)) == (False, {"cpu": "3200m"})

    kueue.evict()
    steps.reconcile()
    operator.stop()
    steps.reconcile()
    assert (ns.state(), figure(ns)["cpu"]) == ("Pending", "3500m")


def test_a_missing_runtime_class_is_named_and_clears_when_it_is_created(ns, usher):
    usher.notify(ns.submit(spec=ns.jobs.worker_pods(runtimeClassName="sandboxed")))
    assert (ns.state(), ns.warnings(), ns.workloads()) == ("Waiting", ["RuntimeClassNotFound"], [])
    assert ns.reasons() == ["RuntimeClassNotFound"]

    created = ns.create(RUNTIME_CLASSES, "sandboxed", handler="kata", overhead={"podFixed": {"cpu": "250m"}})
    usher.notify(created, "add", "ref")
    assert (ns.state(), figure(ns)["cpu"]) == ("Pending", "3500m")
    assert "overhead" not in json.dumps(ns.workload()["spec"])


def test_a_limit_range_that_would_reject_the_pods_parks_the_same_workload(ns, usher, steps):
    uid = steps.queued()["metadata"]["uid"]
    rules = limit_range(ns, max={"memory": "1Gi"})
    usher.notify(rules, "add")
    assert (ns.state(), ns.warnings()) == ("Waiting", ["LimitRangeViolated"])
    assert ns.reasons() == ["LimitRangeViolated"]
    assert condition(ns.workload(), "QuotaReserved") == ("False", "OnHold")

    remove(ns, usher, rules, LIMIT_RANGES)
    assert (ns.state(), ns.workload()["metadata"]["uid"]) == ("Pending", uid)
    assert condition(ns.workload(), "QuotaReserved") == ("False", "PendingEvaluation")


@pytest.mark.parametrize("jobs", [ApacheClusters()], ids=str)
def test_workers_that_request_nothing_are_refused_until_a_limit_range_sizes_them(ns, usher, kueue):
    usher.notify(ns.submit(workers=500, spec=ns.jobs.worker_pods(containers=[{"name": "worker"}])))
    assert (ns.state(), ns.workloads()) == ("SchedulingFailure", [])
    assert ns.reasons() == ["SchedulingFailure", "SizeEstimated"]

    rules = limit_range(ns, defaultRequest={"cpu": "1"})
    usher.notify(rules, "add")
    assert (ns.state(), figure(ns)["cpu"]) == ("Pending", "501")

    ns.admin.delete(Ref(LIMIT_RANGES, ns.name, rules["metadata"]["name"]), None)
    kueue.admit()
    usher.notify(ns.workload())
    assert (ns.suspended(), ns.state()) == (True, "SchedulingFailure")


def test_unreadable_defaults_show_no_figure_rather_than_a_wrong_one(ns, usher):
    blind = Usher.forbidden(ns, "limitranges")
    blind.notify(ns.submit())
    assert (ns.state(), figure(ns), ns.warnings()) == ("Pending", None, ["PodDefaultsUnreadable"])
    assert at_most(blind.requests_during(lambda: blind.notify(ns.job())), "get workloads")
    usher.sweep()
    assert figure(ns)["cpu"] == "3"


def test_the_figure_of_a_scheduling_failure_follows_too(ns, usher):
    usher.notify(ns.submit(spec=ns.jobs.worker_pods(**SIDECAR, priorityClassName="nope")))
    usher.notify(limit_range(ns, defaultRequest={"cpu": "250m"}), "add")
    assert (ns.state(), figure(ns)["cpu"]) == ("SchedulingFailure", "3500m")
