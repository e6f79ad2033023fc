"""A job that fits its queue starts by the plan on its new Workload. Kueue and the operator are scripted."""

import json
from unittest.mock import patch

import pytest

from tests.cli.asking import ask, explained
from tests.harness.elastic import dynamic
from tests.harness.jobs import JOBS
from tests.harness.usher import Usher
from usher_core.engine import cache
from usher_core.model import names
from usher_core.model.resources import CLUSTER_QUEUES, LIMIT_RANGES, RESOURCE_FLAVORS, WORKLOADS, Ref


@pytest.fixture(autouse=True)
def queue(ns):
    for pool in ("first", "second"):
        ns.flavor(ns.own(pool), nodeLabels={"pool": pool})
    ns.queue([ns.own("first"), ns.own("second")])
    ns.activate_queue()


def submit(ns, usher, **options):
    assert usher.notify(ns.submit(**options), "add") == 204
    return ns.job()["spec"]


def admit(ns, kueue, usher, pool="first", **options):
    """Return the writes that Usher then makes on the Workload."""
    kueue.admit(flavors=dict.fromkeys((ns.jobs.leader, ns.jobs.workers), ns.own(pool)), **options)
    writes = usher.writes_during(lambda: usher.notify(ns.workload()))
    return [each for each in writes if "workloads" in each]


def pools(ns):
    return {pool for pool in ("first", "second", "edited") if f"'pool': '{pool}'" in str(ns.job()["spec"])}


@pytest.mark.parametrize("jobs", JOBS, ids=str)
def test_the_expected_admission_needs_no_mark_and_no_record(ns, kueue, usher):
    submit(ns, usher)
    assert ns.state() is None
    assert admit(ns, kueue, usher) == []
    assert (ns.state(), pools(ns), usher.writes_during(usher.sweep)) == ("Running", {"first"}, [])


def test_the_operators_answer_to_the_hold_does_not_spoil_the_plan(ns, kueue, usher, operator):
    submit(ns, usher)
    operator.report("stopped")
    assert (admit(ns, kueue, usher), ns.state()) == ([], "Running")


def test_an_elastic_job_records_its_priority_with_its_first_extra(ns, kueue, usher, operator, spark):
    submit(ns, usher, workers=1, spec=dynamic(1))
    assert admit(ns, kueue, usher) == []
    operator.run(workers=0)
    guaranteed, extra = spark.request(2)
    assert (ns.gated(guaranteed), ns.gated(extra)) == (False, True)
    assert ns.workload()["metadata"]["annotations"][names.EXTRAS_PRIORITY_ANNOTATION] == "0"


def test_another_flavor_is_recorded(ns, kueue, usher):
    submit(ns, usher)
    assert (admit(ns, kueue, usher, "second"), pools(ns)) == (["patch workloads"], {"second"})
    assert names.PLANNED_START_ANNOTATION not in ns.workload()["metadata"]["annotations"]


def test_so_is_a_flavor_that_was_edited_meanwhile(ns, kueue, usher):
    submit(ns, usher)
    ns.admin.patch(
        Ref(RESOURCE_FLAVORS, "", ns.own("first")), {"spec": {"nodeLabels": {"pool": "edited"}}}, None
    )
    assert (admit(ns, kueue, usher), pools(ns)) == (["patch workloads"], {"edited"})


@pytest.mark.parametrize("ago", [60, -60], ids=["a late start", "a late admission"])
def test_a_plan_is_not_used_for_long(ns, kueue, usher, ago):
    submit(ns, usher)
    assert (admit(ns, kueue, usher, ago=ago), ns.state()) == (["patch workloads"], "Running")


def test_a_job_that_applies_its_plan_itself_on_another_flavor_is_stopped(ns, kueue, usher):
    submit(ns, usher)
    plan = json.loads(ns.workload()["metadata"]["annotations"][names.PLANNED_START_ANNOTATION])
    kueue.admit(flavors=dict.fromkeys(("driver", "executor"), ns.own("second")))
    ns.admin.patch(ns.ref("job"), {"spec": {**plan["placed"], "suspend": False}}, None)
    usher.notify(ns.workload())
    assert ns.suspended()


def test_an_eviction_restores_the_spec_without_the_jobs_own_copy(ns, kueue, usher, operator, steps):
    written = submit(ns, usher)
    admit(ns, kueue, usher)
    operator.run()
    ns.admin.patch(ns.ref("job"), {"metadata": {"annotations": {names.PLACEMENT_ANNOTATION: None}}}, None)
    steps.evict("job")
    operator.stop()
    steps.reconcile()
    assert (ns.state(), ns.job()["spec"]) == ("Pending", written)


def test_the_spec_is_restored_if_someone_clears_the_admission(ns, kueue, usher, operator, steps):
    written = submit(ns, usher)
    admit(ns, kueue, usher)
    operator.run()
    ns.admin.patch(
        Ref(WORKLOADS, ns.name, ns.workload()["metadata"]["name"]), {"status": None}, None, "status"
    )
    steps.reconcile()
    operator.stop()
    steps.reconcile()
    assert (ns.state(), ns.job()["spec"]) == ("Pending", written)


def test_a_job_is_marked_once_kueue_says_that_it_waits(ns, kueue, usher):
    submit(ns, usher)
    kueue.explain("There is no room")
    usher.notify(ns.workload())
    assert (ns.state(), "There is no room" in ns.message()) == ("Pending", True)


def test_if_kueue_stays_silent_the_commands_know_and_the_sweep_marks_it(ns, usher):
    submit(ns, usher)
    [listed] = json.loads(ask(ns, "list", "-ojson").stdout)["items"]
    assert (listed["state"], listed["reason"], explained(ns)["state"]) == ("Pending",) * 3
    assert "usher doctor" not in ask(ns, "explain", "sparkapp/job").stdout
    usher.sweep()
    assert ns.state() == "Pending"


def test_a_job_behind_the_head_of_a_strict_queue_is_marked_at_once(ns, usher):
    ns.admin.patch(Ref(CLUSTER_QUEUES, "", "shared"), {"spec": {"queueingStrategy": "StrictFIFO"}}, None)
    ns.activate_queue(pendingWorkloads=1)
    submit(ns, usher)
    assert ns.state() == "Pending"


def test_so_is_one_for_which_the_queue_has_no_room(ns, usher):
    used = [{"name": "cpu", "total": 1000}]
    ns.activate_queue(
        flavorsReservation=[{"name": ns.own(each), "resources": used} for each in ("first", "second")]
    )
    submit(ns, usher)
    assert ns.state() == "Pending"


@pytest.mark.parametrize(("used", "second_state"), [(0, None), (990, "Pending")])
def test_in_a_burst_a_job_is_marked_at_once_unless_the_queue_has_ample_room(ns, used, second_state):
    resources = [{"name": "cpu", "total": used}]
    ns.activate_queue(
        flavorsReservation=[{"name": ns.own(each), "resources": resources} for each in ("first", "second")]
    )
    usher = Usher.of(ns, warm=True)
    with patch.object(cache, "_LONE_AFTER_SECONDS", 3600):
        for name in ("first", "second"):
            usher.notify(ns.submit(name), "add")
    assert (ns.state("first"), ns.state("second")) == (None, second_state)


def test_a_new_limit_range_reaches_a_job_that_has_no_mark_yet(ns, usher):
    submit(ns, usher)
    limits = ns.create(LIMIT_RANGES, "limits", spec={"limits": [{"type": "Container", "max": {"cpu": "1m"}}]})
    usher.notify(limits, "add")
    assert "LimitRange 'limits' would reject" in ns.message()


def test_an_admission_check_that_is_added_to_a_running_job_leaves_its_plan(ns, kueue, usher, operator):
    submit(ns, usher)
    admit(ns, kueue, usher)
    operator.run()
    usher.sweep()
    check = {"name": "new", "state": "Pending", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"}
    kueue.write("job", [], {"admissionChecks": [check]})
    assert (usher.writes_during(usher.sweep), ns.state()) == ([], "Running")


def test_a_stray_pod_does_not_keep_the_quota_of_a_job_whose_plan_never_counted(
    ns, kueue, usher, operator, steps
):
    submit(ns, usher)
    operator.add_pods("job", "executor", 1)
    kueue.admit(flavors=dict.fromkeys(("driver", "executor"), ns.own("second")))
    steps.evict("job")
    assert not ns.has_quota()


def test_provisioning_annotations_leave_room_for_the_records(ns, usher):
    submit(ns, usher, annotations={f"{names.PROVISIONING_PREFIX}padding": "x" * 2**16})
    assert (ns.state(), "take over 64 KiB" in ns.message()) == ("SchedulingFailure", True)
