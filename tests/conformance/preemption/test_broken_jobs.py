"""A real job that is broken fails about as soon when it is elastic as when it is reserved."""

import time

import pytest

from tests.conformance.live import PREEMPTION
from tests.conformance.namespaces.tenant import default_queue
from tests.conformance.preemption.shuffle import MAP, ONE_SLOT, OPERATOR, SUBMIT, dynamic
from tests.deploy import policies, spark_pods
from tests.harness.scripted import condition
from usher_core.model import names
from usher_core.model.resources import PODS

RESERVED = {names.EXECUTORS_ANNOTATION: "reserved"}
CRASHING = {"spark.executor.extraJavaOptions": "-javaagent:/opt/missing.jar"}
REFUSAL = "No executor may run here."


def seconds_to_fail(ns, wait, shuffle, name, settings, annotations, **plan):
    """Runs the job, and returns the time from its driver's first output to its end."""
    shuffle.start(settings, name, annotations, **plan)
    wait.until(lambda: shuffle.driver_log(name), name)
    since = time.monotonic()
    wait.finishes(name)
    seconds = time.monotonic() - since
    assert condition(ns.workload(name), "Finished") == ("True", "Failed")
    wait.until(lambda: not ns.blocks(), name)
    return seconds


def refusing_executors():
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
    executors = {"objectSelector": {"matchLabels": {"spark-role": "executor"}}, "resourceRules": [rule]}
    policy = {"matchConstraints": executors, "validations": [{"expression": "false", "message": REFUSAL}]}
    binding = {"policyName": "no-executors", "validationActions": ["Deny"]}
    common = {"apiVersion": f"{policies.GROUP}/v1", "metadata": {"name": "no-executors"}}
    return [
        common | {"kind": "ValidatingAdmissionPolicy", "spec": policy},
        common | {"kind": "ValidatingAdmissionPolicyBinding", "spec": binding},
    ]


@pytest.mark.parametrize(("spark", "route"), [("installed", OPERATOR), ("second", SUBMIT)])
def test_a_crash_loop_ends_within_three_times_what_it_takes_when_reserved(ns, quota, wait, shuffle, report):
    default_queue(ns, wait, cpus=4, preemption=PREEMPTION)
    reserved = seconds_to_fail(ns, wait, shuffle, "reserved", CRASHING | dynamic(3), RESERVED)

    # With room for one executor at a time, Spark's own count of failures grows most slowly.
    quota.set_quota(2)
    jobs = {"bounded": dynamic(3), "unbounded": dynamic()}
    elastic = {
        name: seconds_to_fail(ns, wait, shuffle, name, CRASHING | jobs[name], ONE_SLOT) for name in jobs
    }
    report(f"a crash loop took {reserved:.0f} s when reserved.")
    for name, seconds in elastic.items():
        report(f"{seconds:.0f} s when elastic and {name}: {ns.message(name)}")
    for name, seconds in elastic.items():
        assert "executors crashed" in ns.message(name)
        assert "exit code 1" in ns.message(name)
        assert seconds <= 3 * reserved
    assert "ExecutorsKeepCrashing" in ns.warnings("unbounded")


@pytest.mark.parametrize(("spark", "route"), [("installed", SUBMIT)])
def test_executors_that_cannot_be_created_fail_their_job_as_when_reserved(ns, wait, shuffle, report):
    """Spark 3.5 counts no refusal as a failure, so there even a reserved job goes on trying."""
    default_queue(ns, wait, cpus=4, preemption=PREEMPTION)
    probe = spark_pods.executor()
    probe["metadata"]["namespace"] = ns.name
    with policies.bound(ns, refusing_executors()):
        wait.until(lambda: REFUSAL in policies.refusal(lambda: ns.admin.create(PODS, probe, dry_run=True)))
        reserved = seconds_to_fail(ns, wait, shuffle, "reserved", dynamic(3), RESERVED)
        elastic = seconds_to_fail(ns, wait, shuffle, "job", dynamic(3), ONE_SLOT)

    report(f"refused executors took {reserved:.0f} s when reserved, {elastic:.0f} s when elastic.")
    assert "could not be created" in ns.message()
    assert REFUSAL in shuffle.driver_log()
    assert elastic <= 2 * reserved


@pytest.mark.parametrize(("spark", "route"), [("second", OPERATOR)])
def test_a_task_that_always_throws_fails_its_job(ns, wait, shuffle, report):
    default_queue(ns, wait, cpus=2, preemption=PREEMPTION)
    seconds = seconds_to_fail(ns, wait, shuffle, "job", dynamic(2), ONE_SLOT, throws=True)
    report(f"a task that always throws failed its job in {seconds:.0f} s.")
    assert "failed 10 times" in shuffle.driver_log()
    assert "This task always throws." in shuffle.driver_log()
    assert (shuffle.tasks(MAP, finished=True), shuffle.losses()) == ([], {})
