"""A job's record of usage. The tests play Kueue and the operator, and hold Usher's clock still."""

from datetime import timedelta

import pytest

from tests.harness.usage import Clock, admitted, used
from tests.harness.usher import Usher
from tests.harness.wire import Crash, TappedCluster, answer, crash
from usher_core.model import names
from usher_core.model.resources import EVENTS
from usher_core.model.workload import Workload
from usher_core.rules.records.usage import UsageRecord


@pytest.fixture
def clock(ns, monkeypatch):
    ns.flavor("any")
    monkeypatch.setattr("usher_core.rules.records.block.OPEN_AFTER_CLAIM", timedelta(0))
    return Clock(monkeypatch)


def start(steps, clock):
    """Start an elastic job with a driver and one guaranteed executor, of one CPU each."""
    steps.with_driver(admission=admitted(clock, driver=1, executor=1))
    steps.running_executors(1)


def add_extra(steps, clock):
    (extra,) = steps.spark.request()
    steps.kueue.admit(extra, **admitted(clock, executor=1))
    steps.usher.notify(steps.ns.workload(extra))
    assert not steps.ns.gated(extra)
    return extra


def end_extra(steps, extra):
    pod = steps.ns.pod(extra)
    steps.ns.admin.delete(steps.ns.pod_ref(extra), None)
    return pod


def finish(steps):
    steps.operator.stop(phase="succeeded")
    steps.reconcile()
    assert steps.ns.state() == "Finished"


def test_it_covers_guarantee_and_extras_and_the_last_event_compares_it_with_reserving(ns, steps, clock):
    start(steps, clock)
    clock.advance(600)
    extra = add_extra(steps, clock)
    clock.advance(1800)
    assert used(ns, clock) == {"guaranteed": 2 * 2400, "extra": 1800}

    steps.usher.notify(end_extra(steps, extra), "delete")
    clock.advance(1200)
    finish(steps)
    clock.advance(5000)
    assert (ns.blocks(), used(ns, clock)) == ([], {"guaranteed": 2 * 3600, "extra": 1800})
    (event,) = (each for each in ns.admin.list(EVENTS, ns.name) if each["reason"] == "Finished")
    most = int(ns.job()["spec"]["sparkConf"]["spark.dynamicAllocation.maxExecutors"])
    assert event["message"] == (
        "The application succeeded. It held 2.50 hours of cpu, of which its extras 0.50 hours of cpu. "
        f"Reserving its maximum of {most} executors for as long would have held {most + 1}.00 hours of cpu."
    )


def test_it_outlasts_evictions_a_new_workload_and_the_deletion_of_the_last(ns, usher, kueue, steps, clock):
    def run_for(seconds):
        kueue.admit(**admitted(clock, driver=1, executor=2))
        usher.notify(ns.workload())
        steps.operator.run()
        steps.reconcile()
        clock.advance(seconds)

    steps.queued()
    run_for(100)
    steps.evict("job")
    steps.operator.stop()
    steps.reconcile()
    clock.advance(999)
    assert used(ns, clock) == {"guaranteed": 300}

    run_for(20)
    first = ns.workload()["metadata"]["uid"]
    ns.admin.delete(ns.workload_ref("job"), None)
    usher.notify(ns.workload())
    steps.operator.stop()
    steps.reconcile()
    assert (ns.workload()["metadata"]["uid"] != first, used(ns, clock)) == (True, {"guaranteed": 360})

    run_for(5)
    finish(steps)
    ns.admin.delete(ns.workload_ref("job"), None)
    assert (ns.workload(), used(ns, clock)) == (None, {"guaranteed": 375})


def test_an_extra_that_outlasts_its_jobs_workload_is_counted_once(ns, usher, steps, clock):
    start(steps, clock)
    extra = add_extra(steps, clock)
    clock.advance(50)
    steps.operator.report("succeeded")
    for pod in steps.operator.pods():
        if pod["metadata"]["name"] != extra:
            steps.operator.set_phase(pod, "Succeeded")
    steps.reconcile()
    assert (ns.state(), len(ns.blocks())) == ("Finished", 1)
    assert used(ns, clock, with_workloads=False) == {"guaranteed": 100, "extra": 50}

    clock.advance(10)
    usher.notify(end_extra(steps, extra), "delete")
    assert (ns.blocks(), used(ns, clock)) == ([], {"guaranteed": 100, "extra": 60})


def test_quota_that_goes_back_early_stops_counting(ns, usher, steps, clock):
    steps.running(admission=admitted(clock, driver=1, executor=2))
    clock.advance(100)
    steps.operator.report("succeeded")
    steps.operator.set_phase(steps.operator.pods(role="driver")[0], "Succeeded")
    steps.reconcile()
    clock.advance(10)
    assert used(ns, clock) == {"guaranteed": 3 * 100 + 2 * 10}


@pytest.mark.parametrize("write", [1, 2, 3, 4])
def test_a_crash_after_any_write_and_repeated_events_count_nothing_twice(ns, usher, steps, clock, write):
    def crashing_at_that_write(action):
        replica, made = Usher.of(ns, cluster_class=TappedCluster), []

        def tap(call, send):
            made.extend([call] * call.writes)
            return crash(send) if call.writes and len(made) == write else send()

        replica.cluster.tap = tap
        try:
            action(replica)
        except Crash:
            assert len(made) == write
        action(usher)
        action(usher)

    start(steps, clock)
    for _ in range(3):
        extra = add_extra(steps, clock)
        clock.advance(10)
        pod = end_extra(steps, extra)
        crashing_at_that_write(lambda replica, pod=pod: replica.notify(pod, "delete"))
    steps.operator.stop(phase="succeeded")
    crashing_at_that_write(lambda replica: replica.notify(ns.job()))
    want = {"guaranteed": 60, "extra": 30}
    assert (ns.state(), used(ns, clock), used(ns, clock, with_workloads=False)) == ("Finished", want, want)
    assert usher.writes_during(usher.sweep) == []


def test_a_slow_replica_does_not_count_a_block_whose_count_is_final(ns, usher, steps, clock):
    start(steps, clock)
    first, second = add_extra(steps, clock), add_extra(steps, clock)
    clock.advance(10)
    pods, guarantee = [end_extra(steps, each) for each in (first, second)], ns.workload()["metadata"]["name"]
    slow = Usher.of(ns, cluster_class=TappedCluster)

    def overtaken(call, send):
        if call.name == guarantee and ns.blocks():
            assert [usher.notify(pod, "delete") for pod in pods] == [204, 204]
        return send()

    slow.cluster.tap = overtaken
    slow.notify(pods[0], "delete")
    assert (ns.blocks(), used(ns, clock)) == ([], {"guaranteed": 20, "extra": 20})


def test_it_adds_no_write_to_an_executors_start(ns, usher, steps, clock):
    start(steps, clock)
    add_extra(steps, clock)
    clock.advance(60)
    (pod,) = steps.operator.request_executors()
    queued = usher.writes_during(lambda: usher.notify(pod, "add"))
    steps.kueue.admit(pod["metadata"]["name"], **admitted(clock, executor=1))
    started = usher.writes_during(lambda: usher.notify(ns.workload(pod["metadata"]["name"])))
    assert (queued, started) == (["create workloads"], ["patch workloads", "patch pods"])


def test_a_job_that_takes_no_record_still_gives_its_quota_back(ns, steps, clock):
    steps.running(admission=admitted(clock, driver=1, executor=2))
    clock.advance(100)
    room = 256 * 1024 - sum(len(key + text) for key, text in ns.job()["metadata"]["annotations"].items())
    ns.admin.patch(ns.ref(), {"metadata": {"annotations": {"full": "x" * (room - 4)}}}, None)
    steps.operator.stop(phase="succeeded")
    steps.reconcile()
    assert names.USAGE_KEY not in ns.job()["metadata"]["annotations"]
    assert (ns.has_quota("job"), used(ns, clock)) == (False, {"guaranteed": 300})


def test_a_copy_of_a_job_does_not_inherit_its_record(ns, steps, clock):
    steps.running(admission=admitted(clock, driver=1, executor=2))
    clock.advance(100)
    finish(steps)
    ns.submit("copy")
    kept = {
        part: {names.USAGE_KEY: ns.job()["metadata"][part][names.USAGE_KEY]}
        for part in ("labels", "annotations")
    }
    ns.admin.patch(ns.ref("copy"), {"metadata": kept}, None)
    assert (used(ns, clock), used(ns, clock, "copy")) == ({"guaranteed": 300}, {})


def test_a_webhook_on_jobs_that_is_down_keeps_no_quota(ns, steps, clock):
    steps.running(admission=admitted(clock, driver=1, executor=2))
    clock.advance(100)
    steps.operator.stop(phase="succeeded")
    replica = Usher.of(ns, cluster_class=TappedCluster)
    replica.cluster.tap = lambda call, send: (
        answer(500)(send) if call.writes and call.name == "job" else send()
    )
    assert replica.notify(ns.job()) == 503
    assert (ns.has_quota("job"), used(ns, clock)) == (False, {"guaranteed": 300})


def test_a_deleted_jobs_usage_is_recorded_once_while_its_pods_end(ns, usher, steps, clock):
    steps.running(admission=admitted(clock, driver=1, executor=2))
    job, name = ns.job(), ns.workload()["metadata"]["name"]
    clock.advance(100)
    ns.delete()
    usher.notify(job, "delete")
    clock.advance(5)
    usher.notify(job, "delete")
    record = UsageRecord.on_workload(Workload.model_validate(ns.workload(name)))
    assert record.total.amounts == {"shared any cpu guaranteed": 300}
