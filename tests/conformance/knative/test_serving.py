"""Scaling, upgrades and a full cluster, under Knative Serving's own programs."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from tests.conformance.history import is_gated
from tests.conformance.knative.installation import SERVICE
from tests.conformance.knative.programs import NODE_CPUS
from tests.harness.usher import SERVICE_ACCOUNT
from usher_cli.installation.deployed import NAME, NAMESPACE
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS
from usher_core.model.selector import ALL

BURST, EXECUTORS = 150, 60


@pytest.fixture
def scale(knative):
    """Set the Service's bounds for one test."""
    annotations = knative.sandbox.cluster.get(SERVICE)["spec"]["template"]["metadata"]["annotations"]
    yield knative.scale
    knative.scale(*(annotations[f"autoscaling.knative.dev/{bound}-scale"] for bound in ("min", "max")))


def function_pods(knative):
    listed = knative.sandbox.cluster.list(PODS, NAMESPACE, ALL.equals("serving.knative.dev/service", NAME))
    return [pod for pod in listed if "deletionTimestamp" not in pod["metadata"]]


def running(ns):
    return sum(1 for _ in ns.admin.list(ns.kind.resource, ns.name, ALL.equals(names.STATE_LABEL, "Running")))


def fill_the_node(ns):
    """Take every CPU that is free, and every one that comes free, with pods that are no job's."""
    bound = (Pod.model_validate(pod) for pod in ns.admin.list(PODS) if pod["spec"].get("nodeName"))
    free = NODE_CPUS - sum(pod.requests.get("cpu", 0) for pod in bound)
    for number, cpu in enumerate([str(int(free) - 1), *["200m"] * 40]):
        container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": cpu}}}
        metadata = {"name": f"filler-{number}", "namespace": "default"}
        ns.admin.create(PODS, {"metadata": metadata, "spec": {"containers": [container]}})
    return lambda: any(map(is_unschedulable, ns.admin.list(PODS, "default")))


def empty_the_node(ns):
    ns.admin.request("DELETE", "/api/v1/namespaces/default/pods", {}, {"gracePeriodSeconds": 0})


def is_unschedulable(pod):
    return any(each.get("reason") == "Unschedulable" for each in dig(pod, "status", "conditions") or ())


def test_replicas_that_share_one_jobs_events_give_out_each_slot_once(knative, ns, quota, spark, wait, scale):
    scale(3, 3)
    quota.queue(cpus=1 + EXECUTORS + 10)
    spark.submit_dynamic(EXECUTORS)
    spark.driver_runs()
    logged, mark = len(knative.log()), ns.sandbox.audit_mark()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: spark.asks(name=f"job-exec-{number}"), range(1, EXECUTORS + 21)))

    def ungated():
        return sum(not is_gated(pod) for pod in spark.operator.pods(role="executor"))

    knative.until(lambda: ungated() == EXECUTORS + 10)
    wait.settles()
    lost = [
        each
        for each in ns.sandbox.requests(SERVICE_ACCOUNT, mark)
        if (each.verb, each.code) == ("patch", 409)
    ]
    replicas = {entry["pod"] for entry in knative.log()[logged:] if "claim-place" in entry["step"]}
    print(f"{len(replicas)} replicas claimed slots, and {len(lost)} writes lost a race")
    assert (len(ns.slots()), len(ns.extras()), ungated()) == (EXECUTORS, 10, EXECUTORS + 10)
    assert len(replicas) > 1


def test_by_default_a_full_cluster_stops_no_job_and_no_upgrade_takes_the_last_replica(
    knative, ns, quota, wait
):
    quota.queue(cpus=6)
    knative.until(lambda: len(function_pods(knative)) == 1)
    knative.until(fill_the_node(ns))
    try:
        ns.submit()
        wait.reaches("Running")
        upgrade = knative.usher("install", "--image=dev.local/kueue-usher:next", "--timeout=5")
        assert (upgrade.returncode, "Insufficient cpu" in upgrade.stderr) == (1, True), upgrade.stderr
        ns.submit("second")
        wait.reaches("Running", "second")
    finally:
        empty_the_node(ns)
        knative.install()


def test_from_zero_out_to_several_through_an_upgrade_and_back_to_zero(knative, ns, quota, wait, scale):
    scale(0, 3)
    quota.queue(cpus=3 * (BURST + 1))
    knative.until(lambda: not function_pods(knative))

    # With no replica and no room for one, jobs wait. That is why a replica stays up by default.
    knative.until(fill_the_node(ns))
    ns.submit("first")
    knative.until(lambda: any(map(is_unschedulable, function_pods(knative))))
    time.sleep(5)
    assert ns.workload("first") is None
    empty_the_node(ns)
    began, logged = time.monotonic(), len(knative.log())
    knative.until(lambda: running(ns) == 1)
    print(f"From zero, the job started {time.monotonic() - began:.1f} s after there was room")

    jobs = iter(f"job-{number}" for number in range(BURST))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(ns.submit, islice(jobs, BURST // 2)))
        knative.until(lambda: len(knative.replicas()) > 1)
        upgrade = pool.submit(knative.install, tag="upgraded")
        for name in islice(jobs, BURST // 2 - 10):
            ns.submit(name)
            time.sleep(0 if upgrade.done() else 0.2)
        upgrade.result()
        list(pool.map(ns.submit, jobs))
    knative.until(lambda: running(ns) == BURST + 1)
    starters = {entry["pod"] for entry in knative.log()[logged:] if "start" in entry["step"].split(",")}
    revisions = {name.partition("-deployment")[0] for name in starters}
    print(f"Jobs were started by {len(starters)} replicas of {len(revisions)} revisions")
    assert (len(revisions), len(starters) > 2, len(ns.workloads())) == (2, True, BURST + 1)
    knative.until(lambda: not function_pods(knative))
