"""Whom a real Kueue admits, and when. A job of two workers needs three CPUs. The operator is scripted."""

from dataclasses import replace

from tests.conformance.admission_checks import answer_check, queue_with_check
from tests.conformance.spark_pods import create_pods_as_written
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.resources import ADMISSION_CHECKS, Resource

GATED_BY = "kueue.x-k8s.io/admission-gated-by"


def test_jobs_start_in_order_of_priority_as_quota_comes_free(ns, operator, steps, quota, wait, judge):
    quota.queue(cpus=0)
    for name, value in {"low": 1, "high": 100, "middle": 10}.items():
        ns.submit(name, priority=quota.priority(name, value))
        wait.until(lambda name=name: "insufficient quota" in (ns.message(name) or ""), name)

    quota.set_quota(3)
    for name in ("high", "middle", "low"):
        steps.runs(name)
        operator.stop(name, "succeeded")
        wait.reaches("Finished", name)
    wait.settles()
    assert judge.started_in_order() == ["high", "middle", "low"]


def test_a_frozen_priority_is_applied_before_the_readmission(ns, operator, steps, quota, wait, judge):
    quota.queue(cpus=3)
    ns.submit()
    steps.runs()
    ns.label(names.PRIORITY_CLASS_LABEL, quota.priority("high", 100))
    wait.until(lambda: "PriorityClassFrozen" in ns.warnings())
    assert (ns.workload()["spec"]["priority"], ns.suspended()) == (0, False)

    # The quota that a resize gives back is free at once, so Kueue races Usher for the Workload.
    ns.edit(ns.jobs.resized(1))
    wait.reaches("Stopping")
    operator.stop()
    steps.runs(workers=1)
    wait.settles()
    priorities = [
        (w["spec"]["priority"], dig(w, "spec", "priorityClassRef", "name")) for _, w in judge.starts()
    ]
    assert priorities == [(0, None), (100, ns.own("high"))]


def test_a_resize_replaces_the_workload_so_that_a_check_must_pass_again(ns, operator, steps, quota, wait):
    def pass_check(workers, ticket):
        update = {"name": ns.jobs.workers, "annotations": {"ticket": ticket}}
        answer_check(ns, wait, "Ready", workers, podSetUpdates=[update])
        wait.reaches("Running")
        return ns.workload()["metadata"]

    def tickets():
        return [dig(pod, "metadata", "annotations", "ticket") for pod in operator.pods(role="executor")]

    queue_with_check(ns, quota, cpus=10)
    ns.submit()
    first = pass_check(workers=2, ticket="for-two")
    steps.runs(workers=2)

    ns.edit(ns.jobs.resized(5))
    wait.reaches("Stopping")
    operator.stop()
    second = pass_check(workers=5, ticket="for-five")
    create_pods_as_written(ns)
    wait.until(lambda: tickets() == ["for-five"] * 5)
    assert first["name"] == second["name"]
    assert first["uid"] != second["uid"]


def test_a_job_waits_until_its_last_admission_gate_is_lifted(ns, steps, quota, wait):
    quota.queue(cpus=3)
    ns.submit(annotations={GATED_BY: "example.com/budget,example.com/review"})
    for remaining in ("example.com/review", None):
        wait.reaches("Waiting")
        wait.settles()
        assert (ns.suspended(), ns.has_quota()) == (True, False)
        assert "example.com/review" in ns.message()
        ns.annotate(GATED_BY, remaining)

    steps.runs()


def test_the_class_named_default_applies_to_a_new_job_as_to_kueues_own(ns, quota, wait):
    quota.queue(cpus=0)
    ns.submit("earlier")
    wait.reaches("Pending", "earlier")
    ns.workload_priority_class("default", 50)
    wait.settles()

    ns.submit()
    container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    batch_jobs = Resource("batch", "v1", "Job", "jobs")
    ns.create(batch_jobs, "batch", {"labels": {names.QUEUE_LABEL: "team"}}, spec={"template": template})
    wait.until(lambda: ns.workload() and ns.workload("batch"))

    def priority(name):
        spec = ns.workload(name)["spec"]
        return spec["priority"], dig(spec, "priorityClassRef", "name")

    assert [priority(name) for name in ("job", "batch", "earlier")] == [(50, "default")] * 2 + [(0, None)]


def test_a_job_in_a_multikueue_queue_never_starts_here_and_is_told_why(ns, quota, wait, judge):
    """The sandbox is its own worker cluster, which is enough to make the check active."""
    name = ns.own("multikueue")
    kubeconfig = ns.sandbox.kubectl("config", "view", "--raw", "--flatten").stdout
    secret = {
        "metadata": {"namespace": "kueue-system", "name": name},
        "stringData": {"kubeconfig": kubeconfig},
    }
    ns.sandbox.apply([{"apiVersion": "v1", "kind": "Secret", **secret}])
    clusters = replace(ADMISSION_CHECKS, kind="MultiKueueCluster", plural="multikueueclusters")
    configs = replace(ADMISSION_CHECKS, kind="MultiKueueConfig", plural="multikueueconfigs")
    source = {"kubeConfig": {"locationType": "Secret", "location": name}}
    ns.create(clusters, name, spec={"clusterSource": source})
    ns.create(configs, name, spec={"clusters": [name]})
    parameters = {"apiGroup": configs.group, "kind": configs.kind, "name": name}
    spec = {"controllerName": "kueue.x-k8s.io/multikueue", "parameters": parameters}
    ns.create(ADMISSION_CHECKS, name, spec=spec)
    quota.queue(cpus=3, admissionChecksStrategy={"admissionChecks": [{"name": name}]})

    ns.submit()
    wait.until(lambda: dig(ns.workload(), "spec", "active") is False and not ns.has_quota())
    wait.settles()
    assert (ns.state(), judge.started_in_order()) == ("Pending", [])
    assert "No multikueue adapter found" in ns.message()
