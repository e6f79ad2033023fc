"""What each kind adds to the shared rules, on the real CRDs. Status writes play the operators."""

from dataclasses import replace
from uuid import uuid4

import pytest

from tests.deploy.manifests import example, run_of
from tests.deploy.policies import acting_as, assert_outcome, bound, mutating, refusal, validating
from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.usher import SERVICE_ACCOUNT
from usher_cli.sandbox.process import poll
from usher_core.model.manifest import with_value
from usher_core.model.names import QUEUE_LABEL
from usher_core.model.resources import Ref, Resource

CLUSTER = Resource("spark.apache.org", "v1", "SparkCluster", "sparkclusters")
KUBEFLOW = Resource("sparkoperator.k8s.io", "v1beta2", "SparkApplication", "sparkapplications")
OLD_CLUSTER = replace(CLUSTER, version="v1beta1")
JOBS = {
    "cluster": (CLUSTER, example("apache-spark-cluster")),
    "kubeflow": (KUBEFLOW, example("kubeflow-spark-application")),
    "scheduled run": (KUBEFLOW, run_of(example("kubeflow-scheduled-spark-application"))),
}
USER, USHER = "alice", SERVICE_ACCOUNT
ALLOWED, CREATE_HELD, NO_RELABEL = "", "must be created suspended", "Wait until it ends"
NO_START, NO_STOP, NO_RERUN = "Only Usher starts", "spec.active to false", "in the same request"
USE_V1 = "Use apiVersion"


@pytest.fixture(scope="module")
def guarded(upstream_sandbox):
    with Namespace(upstream_sandbox, ApacheApplications()) as ns, bound(ns, validating()):
        for job in JOBS:
            assert poll(lambda job=job: refusal(lambda: try_creating(ns, job, suspended=None)), 30)
        old = manifest(ns, "cluster", suspended=None) | {"apiVersion": OLD_CLUSTER.api_version}
        assert poll(lambda: USE_V1 in refusal(lambda: ns.admin.create(OLD_CLUSTER, old, dry_run=True)), 30)
        yield ns


def manifest(ns, job, suspended=True, queue="team"):
    labels = {QUEUE_LABEL: queue} if queue else {}
    metadata = {"namespace": ns.name, "name": f"job-{uuid4().hex[:8]}", "labels": labels}
    return with_value(JOBS[job][1] | {"metadata": metadata}, ("spec", "suspend"), suspended)


def try_creating(ns, job, **options):
    return ns.admin.create(JOBS[job][0], manifest(ns, job, **options), dry_run=True)


@pytest.fixture
def existing(guarded):
    """Makes jobs past the policy, and removes them before another test's sweep can meet them."""
    refs = []

    def create(job, suspended, state, queue="team"):
        resource, written = JOBS[job][0], manifest(guarded, job, suspended, queue)
        acting_as(guarded.sandbox, "bob", "kueue-usher.dev:break-glass").create(resource, written)
        refs.append(Ref(resource, guarded.name, written["metadata"]["name"]))
        if state:
            guarded.admin.patch(refs[-1], status(job, state), None, "status")
        return refs[-1]

    yield create
    for ref in refs:
        guarded.admin.delete(ref, None)


def status(job, state):
    if job == "cluster":
        return {"status": {"currentState": {"currentStateSummary": state}}}
    return {"status": {"applicationState": {"state": state}, "driverInfo": {}}}


@pytest.mark.parametrize("job", JOBS)
def test_an_example_is_accepted_as_written_and_refused_unsuspended(guarded, job):
    resource, written = JOBS[job]
    here = with_value(written, ("metadata", "namespace"), guarded.name)

    stored = guarded.admin.create(resource, here, dry_run=True)

    assert (stored["metadata"]["labels"][QUEUE_LABEL], stored["spec"]["suspend"]) == ("analytics", True)
    assert_outcome(lambda: try_creating(guarded, job, suspended=None), CREATE_HELD)


def spec(**fields):
    return {"spec": fields}


def label(queue):
    return {"metadata": {"labels": {QUEUE_LABEL: queue}}}


START, STOP, EDIT = spec(suspend=False), spec(suspend=True), spec(executor={"instances": 3})
RUNNING, ENDED, ENDED_HELD = (False, "RUNNING"), (False, "COMPLETED"), (True, "COMPLETED")
UPDATES = {
    "cluster": {
        "a user cannot start it": (USER, (True, None), START, NO_START),
        "nor stop it": (USER, (False, "RunningHealthy"), STOP, NO_STOP),
        "Usher starts it": (USHER, (True, None), START, ALLOWED),
        "a running one keeps its label": (USER, (False, "RunningHealthy"), label(None), NO_RELABEL),
        "a failed one is unlabelled": (USER, (False, "Failed"), label(None), ALLOWED),
    },
    "kubeflow": {
        "a user cannot start it": (USER, (True, "SUSPENDED"), START, NO_START),
        "nor stop it": (USER, RUNNING, STOP, NO_STOP),
        "nor stop it as it succeeds": (USER, (False, "SUCCEEDING"), STOP, NO_STOP),
        "Usher starts it with a placement": (USHER, (True, None), spec(suspend=False, driver={}), ALLOWED),
        "a running one is edited": (USER, RUNNING, EDIT, ALLOWED),
        "one between attempts keeps its label": (USER, (False, "SUBMISSION_FAILED"), label(None), NO_RELABEL),
        "Usher suspends a finished one": (USHER, ENDED, STOP, ALLOWED),
        "which a user cannot undo": (USER, ENDED_HELD, START, NO_START),
        "not even by dropping the field": (USER, ENDED_HELD, spec(suspend=None), NO_START),
        "but may then edit": (USER, ENDED_HELD, EDIT, ALLOWED),
        "until then, an edit would rerun it": (USER, ENDED, EDIT, NO_RERUN),
        "as it would a failed one": (USER, (False, "FAILED"), EDIT, NO_RERUN),
        "and so would a new field": (USER, ENDED, spec(arguments=["1"]), NO_RERUN),
        "or a dropped one": (USER, ENDED, spec(image=None), NO_RERUN),
        "or an edit that unlabels it": (USER, ENDED, EDIT | label(None), NO_RERUN),
        "or one that labels it": (USER, (*ENDED, None), EDIT | label("team"), NO_RERUN),
        "an edit that suspends it is queued": (USER, ENDED, spec(suspend=True, arguments=["1"]), ALLOWED),
        "its time to live reruns nothing": (USER, ENDED, spec(timeToLiveSeconds=60), ALLOWED),
        "nor does its metadata": (USER, ENDED, label("other"), ALLOWED),
        "one without a queue is its user's": (USER, (*ENDED, None), EDIT, ALLOWED),
    },
}
ROWS = {f"{job}: {name}": (job, *row) for job, rows in UPDATES.items() for name, row in rows.items()}


@pytest.mark.parametrize(("job", "who", "stored", "patch", "want"), ROWS.values(), ids=list(ROWS))
def test_updating(guarded, existing, job, who, stored, patch, want):
    ref = existing(job, *stored)
    assert_outcome(lambda: acting_as(guarded.sandbox, who).patch(ref, patch, None), want)


@pytest.mark.parametrize("stored", [ENDED, ENDED_HELD], ids=["unsuspended", "suspended"])
def test_kubeflows_operator_may_send_the_whole_object_with_a_status(guarded, existing, stored):
    ref = existing("kubeflow", *stored)
    whole = guarded.admin.get(ref) | status("kubeflow", "INVALIDATING")
    assert_outcome(lambda: guarded.admin.patch(ref, whole, None, "status"), ALLOWED)


@pytest.mark.parametrize(("patch", "part"), [(label("other"), ""), (status("cluster", "Failed"), "status")])
def test_a_cluster_is_not_written_through_v1beta1(guarded, existing, patch, part):
    ref = replace(existing("cluster", True, None), resource=OLD_CLUSTER)
    assert_outcome(lambda: guarded.admin.patch(ref, patch, None, part), USE_V1)


def test_the_mutation_suspends_each_kind_and_changes_nothing_else(upstream_sandbox):
    with Namespace(upstream_sandbox, ApacheApplications()) as ns:
        wanted = {job: try_creating(ns, job)["spec"] for job in JOBS}

        def stored():
            return {job: try_creating(ns, job, suspended=None)["spec"] for job in JOBS}

        assert stored() != wanted
        with bound(ns, mutating()):
            assert poll(lambda: stored() == wanted, 30)
