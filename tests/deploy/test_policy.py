"""The admission policies on a real API server. Scripted writes play Kueue and the operator."""

import json
from contextlib import contextmanager
from dataclasses import replace
from uuid import uuid4

import pytest

from tests.deploy.policies import (
    acting_as,
    assert_outcome,
    bound,
    manifest_of,
    mutating,
    validating,
    wait_until_refused,
)
from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.scripted import ScriptedOperator
from tests.harness.steps import Steps
from tests.harness.usher import SERVICE_ACCOUNT
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.process import poll
from usher_core.model.errors import ClusterError, NotFound
from usher_core.model.names import QUEUE_LABEL

USER, USHER = ("alice",), (SERVICE_ACCOUNT,)
KUEUE = ("system:serviceaccount:kueue-system:kueue-controller-manager",)
BREAK_GLASS = ("bob", "kueue-usher.dev:break-glass")
ALLOWED, CREATE_HELD, NO_RELABEL = "", "Set spec.suspend: true", "Wait until it ends"
NO_START, NO_STOP, USE_V1 = "Only Usher starts", "spec.active to false", "Use apiVersion"

RESOURCE = ApacheApplications.kind.resource
V1BETA1 = replace(RESOURCE, version="v1beta1")


@contextmanager
def guarded_namespace(sandbox):
    with Namespace(sandbox, ApacheApplications()) as ns, bound(ns, validating()):
        wait_until_refused(ns)
        yield ns


@pytest.fixture(scope="module")
def guarded(any_sandbox):
    with guarded_namespace(any_sandbox) as ns:
        yield ns


@pytest.fixture(scope="module")
def upstream(upstream_sandbox):
    with guarded_namespace(upstream_sandbox) as ns:
        wait_until_refused(ns, V1BETA1)
        yield ns


def existing(ns, queue, suspended, phase=None):
    name = f"job-{uuid4().hex[:8]}"
    acting_as(ns.sandbox, *BREAK_GLASS).create(RESOURCE, manifest_of(ns, name, queue, suspend=suspended))
    if phase:
        ScriptedOperator(ns).report(phase, name)
    return ns.ref(name)


CREATIONS = {
    "suspended": (USER, "team", {"suspend": True}, ALLOWED),
    "unsuspended": (USER, "team", {"suspend": False}, CREATE_HELD),
    "without the field": (USER, "team", {}, CREATE_HELD),
    "without a queue": (USER, None, {}, ALLOWED),
    "an empty label is no queue": (USER, "", {}, ALLOWED),
    "by Kueue": (KUEUE, "team", {}, ALLOWED),
    "by breaking the glass": (BREAK_GLASS, "team", {}, ALLOWED),
}


@pytest.mark.parametrize(("who", "queue", "spec", "want"), CREATIONS.values(), ids=list(CREATIONS))
def test_creating(guarded, who, queue, spec, want):
    job = manifest_of(guarded, queue=queue, **spec)
    assert_outcome(lambda: acting_as(guarded.sandbox, *who).create(RESOURCE, job, dry_run=True), want)


def label(queue):
    return {"metadata": {"labels": {QUEUE_LABEL: queue}}}


WAITING, RUNNING, FINISHED = ("team", True), ("team", False, "running"), ("team", False, "succeeded")
START, STOP = {"spec": {"suspend": False}}, {"spec": {"suspend": True}}
UPDATES = {
    "a user cannot start it": (USER, WAITING, START, NO_START),
    "nor drop the field": (USER, WAITING, {"spec": {"suspend": None}}, NO_START),
    "nor start it while unlabelling it": (USER, WAITING, START | label(None), NO_START),
    "nor start it while labelling it": (USER, (None, True), START | label("team"), NO_START),
    "nor stop it": (USER, RUNNING, STOP, NO_STOP),
    "Usher starts it": (USHER, WAITING, START, ALLOWED),
    "Usher stops it": (USHER, RUNNING, STOP, ALLOWED),
    "Kueue is exempt": (KUEUE, WAITING, START, ALLOWED),
    "the break-glass group is exempt": (BREAK_GLASS, RUNNING, STOP | label(None), ALLOWED),
    "a waiting one leaves the queue": (USER, WAITING, label(None), ALLOWED),
    "a waiting one changes queue": (USER, WAITING, label("other"), ALLOWED),
    "a suspended one joins a queue": (USER, (None, True), label("team"), ALLOWED),
    "a stopping one changes queue": (USER, ("team", True, "running"), label("other"), ALLOWED),
    "a running one keeps its queue": (USER, RUNNING, label("other"), NO_RELABEL),
    "a running one keeps its label": (USER, RUNNING, label(None), NO_RELABEL),
    "which cannot be emptied": (USER, RUNNING, label(""), NO_RELABEL),
    "nor removed while suspending": (USER, RUNNING, STOP | label(None), NO_RELABEL),
    "a running one gets no label": (USER, (None, False, "running"), label("team"), NO_RELABEL),
    "not even over an empty one": (USER, ("", False, "running"), label("team"), NO_RELABEL),
    "nor while being suspended": (USER, (None, False, "running"), STOP | label("team"), NO_RELABEL),
    "one without a status may be starting": (USER, ("team", False), label(None), NO_RELABEL),
    "one between attempts still runs": (USER, ("team", False, "restarting"), label(None), NO_RELABEL),
    "a finished one is suspended": (USER, FINISHED, STOP, ALLOWED),
    "a finished one is relabelled": (USER, FINISHED, label("other"), ALLOWED),
    "a finished one is unlabelled": (USER, FINISHED, label(None), ALLOWED),
    "other edits pass": (USER, RUNNING, {"spec": {"driverArgs": ["-v"]}}, ALLOWED),
    "an operator may leave out a false": (USER, RUNNING, {"spec": {"suspend": None}}, ALLOWED),
    "one with an empty label is its user's": (USER, ("", True), START, ALLOWED),
}


@pytest.mark.parametrize(("who", "job", "patch", "want"), UPDATES.values(), ids=list(UPDATES))
def test_updating(guarded, who, job, patch, want):
    ref = existing(guarded, *job)
    assert_outcome(lambda: acting_as(guarded.sandbox, *who).patch(ref, patch, None), want)


@pytest.mark.parametrize("job", [WAITING, RUNNING], ids=["waiting", "running"])
def test_deletion_and_an_operators_finalizer_pass(guarded, job):
    ref = existing(guarded, *job)
    guarded.admin.patch(ref, {"metadata": {"finalizers": ["example.com/operator"]}}, None)
    guarded.admin.delete(ref, None)
    guarded.admin.patch(ref, {"metadata": {"finalizers": None}}, None)
    with pytest.raises(NotFound):
        guarded.admin.get(ref)


def test_the_whole_lifecycle_runs_under_the_policy(guarded):
    steps = Steps.of(guarded)
    steps.running()
    steps.kueue.evict()
    steps.reconcile()
    guarded.label(QUEUE_LABEL, "other")
    steps.reconcile()
    assert (guarded.suspended(), guarded.state(), guarded.has_quota()) == (True, "Stopping", True)

    steps.operator.stop()
    steps.reconcile()
    assert (guarded.state(), guarded.workload()["spec"]["queueName"]) == ("Pending", "other")

    steps.kueue.admit()
    steps.reconcile()
    assert not guarded.suspended()

    steps.operator.stop(phase="succeeded")
    steps.reconcile()
    assert (guarded.state(), guarded.has_quota()) == ("Finished", False)


ANNOTATE = {"metadata": {"annotations": {"note": "x"}}}
OLD_VERSION = {
    "an annotation": ("team", ANNOTATE, "", USE_V1),
    "the status": ("team", {"status": {"currentState": {"message": "x"}}}, "status", USE_V1),
    "removing the label": ("team", label(None), "", USE_V1),
    "adding the label": (None, label("team"), "", USE_V1),
    "a job without a queue": (None, ANNOTATE, "", ALLOWED),
    "a job with an empty label": ("", ANNOTATE, "", ALLOWED),
}


@pytest.mark.parametrize(("queue", "patch", "part", "want"), OLD_VERSION.values(), ids=list(OLD_VERSION))
def test_writing_through_v1beta1(upstream, queue, patch, part, want):
    ref = existing(upstream, queue, True)
    assert_outcome(lambda: upstream.admin.patch(replace(ref, resource=V1BETA1), patch, None, part), want)
    assert upstream.suspended(ref.name) == bool(want)


def test_creating_through_v1beta1(upstream):
    assert_outcome(lambda: upstream.admin.create(V1BETA1, manifest_of(upstream, resource=V1BETA1)), USE_V1)
    # Without strict validation, the field is dropped before the policy sees it.
    path = f"/apis/{V1BETA1.api_version}/namespaces/{upstream.name}/{V1BETA1.plural}"
    job = manifest_of(upstream, resource=V1BETA1, suspend=True)
    assert_outcome(lambda: upstream.admin.request("POST", path, body=job), USE_V1)


def test_the_mutation_suspends_only_new_queued_jobs(ns, steps):
    def stored_hold(who=USER, **options):
        job = manifest_of(ns, **options)
        return acting_as(ns.sandbox, *who).create(RESOURCE, job, dry_run=True)["spec"].get("suspend")

    def is_active():
        try:
            return stored_hold()
        except ClusterError:
            return False

    with bound(ns, validating() + mutating()):
        assert poll(is_active, 30)
        assert stored_hold(suspend=False)
        assert not any([stored_hold(queue=None), stored_hold(queue=""), stored_hold(BREAK_GLASS)])
        steps.started(suspended=False)
        ns.edit(ns.jobs.harmless_edit())
        assert not ns.suspended()


def labelling(name):
    """A policy of somebody else's, which gives the job of that name a queue."""
    policy, binding = mutating()[:2]
    policy["metadata"]["name"] = binding["metadata"]["name"] = binding["spec"]["policyName"] = name
    policy["spec"]["matchConditions"] = [{"name": "named", "expression": f"object.metadata.name == '{name}'"}]
    label = f"Object{{metadata: Object.metadata{{labels: {{'{QUEUE_LABEL}': 'team'}}}}}}"
    policy["spec"]["mutations"][0]["applyConfiguration"]["expression"] = label
    return [policy, binding]


def test_the_mutation_sees_a_queue_label_that_another_policy_adds(ns):
    """Policies run in no set order. Of this many, some are likely to come after Usher's."""
    names = [f"labeller-{number}" for number in range(12)]

    def is_queued_and_held(name):
        try:
            stored = ns.admin.create(RESOURCE, manifest_of(ns, name, queue=None), dry_run=True)
        except ClusterError:
            return False
        return stored["metadata"].get("labels") == {QUEUE_LABEL: "team"} and stored["spec"].get("suspend")

    with bound(ns, [*mutating(), *(each for name in names for each in labelling(name))]):
        assert poll(lambda: all(map(is_queued_and_held, names)), 30)


def test_a_crd_without_suspend_stores_no_queued_job(shared):
    with Sandbox(crds=[shared / "upstream/crds-without-suspend"]) as box, guarded_namespace(box) as ns:
        job = json.dumps(manifest_of(ns, suspend=True))

        def create(job=job):
            return box.kubectl("create", "--validate=false", "-f-", input=job, check=False).stderr

        assert "the CRD is too old" in create()
        with bound(ns, mutating()):
            # Nothing shows when a mutation that fails has been loaded, which takes about a second.
            assert not poll(lambda: not create(), 2)
        assert list(box.cluster.list(RESOURCE)) == []
