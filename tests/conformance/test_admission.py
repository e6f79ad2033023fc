"""Whom a real Kueue admits, and when. A job of two workers needs three CPUs. The operator is scripted."""

from dataclasses import replace

from tests.conformance.admission_checks import answer_check, queue_with_check
from tests.conformance.spark_pods import create_pods_as_written
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.resources import ADMISSION_CHECKS, Resource

GATED_BY = "kueue.x-k8s.io/admission-gated-by"


def test_jobs_start_in_order_of_priority_as_quota_comes_free(world):
    world.queue(cpus=0)
    for name, value in {"low": 1, "high": 100, "middle": 10}.items():
        world.submit(name, priority=world.priority(name, value))
        world.until(lambda name=name: "insufficient quota" in (world.message(name) or ""), name)

    world.set_quota(3)
    for name in ("high", "middle", "low"):
        world.runs(name)
        world.operator.stop(name, "succeeded")
        world.reaches("Finished", name)
    world.settles()
    assert world.started_in_order() == ["high", "middle", "low"]


def test_a_frozen_priority_is_applied_before_the_readmission(world):
    world.queue(cpus=3)
    world.submit()
    world.runs()
    world.label(names.PRIORITY_CLASS_LABEL, world.priority("high", 100))
    world.until(lambda: "PriorityClassFrozen" in world.warnings())
    assert (world.workload()["spec"]["priority"], world.suspended()) == (0, False)

    # The quota that a resize gives back is free at once, so Kueue races Usher for the Workload.
    world.edit(world.jobs.resized(1))
    world.reaches("Stopping")
    world.operator.stop()
    world.runs(workers=1)
    world.settles()
    priorities = [
        (w["spec"]["priority"], dig(w, "spec", "priorityClassRef", "name")) for _, w in world.starts()
    ]
    assert priorities == [(0, None), (100, world.own("high"))]


def test_a_resize_replaces_the_workload_so_that_a_check_must_pass_again(world):
    def pass_check(workers, ticket):
        update = {"name": world.jobs.workers, "annotations": {"ticket": ticket}}
        answer_check(world, "Ready", workers, podSetUpdates=[update])
        world.reaches("Running")
        return world.workload()["metadata"]

    def tickets():
        return [dig(pod, "metadata", "annotations", "ticket") for pod in world.operator.pods(role="executor")]

    queue_with_check(world, cpus=10)
    world.submit()
    first = pass_check(workers=2, ticket="for-two")
    world.runs(workers=2)

    world.edit(world.jobs.resized(5))
    world.reaches("Stopping")
    world.operator.stop()
    second = pass_check(workers=5, ticket="for-five")
    create_pods_as_written(world)
    world.until(lambda: tickets() == ["for-five"] * 5)
    assert first["name"] == second["name"]
    assert first["uid"] != second["uid"]


def test_a_job_waits_until_its_last_admission_gate_is_lifted(world):
    world.queue(cpus=3)
    world.submit(annotations={GATED_BY: "example.com/budget,example.com/review"})
    for remaining in ("example.com/review", None):
        world.reaches("Waiting")
        world.settles()
        assert (world.suspended(), world.has_quota()) == (True, False)
        assert "example.com/review" in world.message()
        world.annotate(GATED_BY, remaining)

    world.runs()


def test_the_class_named_default_applies_to_a_new_job_as_to_kueues_own(world):
    world.queue(cpus=0)
    world.submit("earlier")
    world.reaches("Pending", "earlier")
    world.workload_priority_class("default", 50)
    world.settles()

    world.submit()
    container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": "1"}}}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    batch_jobs = Resource("batch", "v1", "Job", "jobs")
    world.create(batch_jobs, "batch", {"labels": {names.QUEUE_LABEL: "team"}}, spec={"template": template})
    world.until(lambda: world.workload() and world.workload("batch"))

    def priority(name):
        spec = world.workload(name)["spec"]
        return spec["priority"], dig(spec, "priorityClassRef", "name")

    assert [priority(name) for name in ("job", "batch", "earlier")] == [(50, "default")] * 2 + [(0, None)]


def test_a_job_in_a_multikueue_queue_never_starts_here_and_is_told_why(world):
    """The sandbox is its own worker cluster, which is enough to make the check active."""
    name = world.own("multikueue")
    kubeconfig = world.sandbox.kubectl("config", "view", "--raw", "--flatten").stdout
    secret = {
        "metadata": {"namespace": "kueue-system", "name": name},
        "stringData": {"kubeconfig": kubeconfig},
    }
    world.sandbox.apply([{"apiVersion": "v1", "kind": "Secret", **secret}])
    clusters = replace(ADMISSION_CHECKS, kind="MultiKueueCluster", plural="multikueueclusters")
    configs = replace(ADMISSION_CHECKS, kind="MultiKueueConfig", plural="multikueueconfigs")
    source = {"kubeConfig": {"locationType": "Secret", "location": name}}
    world.create(clusters, name, spec={"clusterSource": source})
    world.create(configs, name, spec={"clusters": [name]})
    parameters = {"apiGroup": configs.group, "kind": configs.kind, "name": name}
    spec = {"controllerName": "kueue.x-k8s.io/multikueue", "parameters": parameters}
    world.create(ADMISSION_CHECKS, name, spec=spec)
    world.queue(cpus=3, admissionChecksStrategy={"admissionChecks": [{"name": name}]})

    world.submit()
    world.until(lambda: dig(world.workload(), "spec", "active") is False and not world.has_quota())
    world.settles()
    assert (world.state(), world.started_in_order()) == ("Pending", [])
    assert "No multikueue adapter found" in world.message()
