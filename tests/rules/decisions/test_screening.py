"""Whether a payload or a list, which may be old or forged, shows that a job needs no reconcile."""

from dataclasses import replace

from tests.harness.jobs import ApacheClusters, KubeflowApplications
from tests.rules.decisions.decision import rows
from tests.rules.decisions.situation import ADMITTED, APACHE, NEW, NOW, QUEUED, RUNNING
from usher_core.model import names
from usher_core.model.names import State
from usher_core.model.resources import WORKLOADS, Ref
from usher_core.model.settings import Settings
from usher_core.rules import screening
from usher_core.rules.decide import MAX_READS

FINISHED = (
    RUNNING.reporting("succeeded").without_pods().workload_finished("Succeeded").with_finalizers().marked()
)
FAILED_TO_START = ADMITTED.workload_finished("FailedToStart").with_finalizers()

PAYLOADS = {
    "a marked job that waits is settled": (QUEUED.marked(), True),
    "so is one that runs": (RUNNING.marked(), True),
    "so is one that has finished": (FINISHED, True),
    "one that would need too many reads is not": (
        replace(QUEUED.marked(), named_workloads=tuple(f"earlier-{n}" for n in range(MAX_READS))),
        False,
    ),
    "nor is a new job": (NEW, False),
    "nor is one whose marks are old": (QUEUED, False),
    "nor one that has been edited": (QUEUED.marked().resized(5), False),
    "nor one that has been admitted": (QUEUED.marked().admitted(), False),
    "nor one that has been evicted": (RUNNING.marked().evicted(), False),
    "nor one that waits for its pods to end": (RUNNING.evicted().stopping().marked(), False),
    "nor one that runs under a forged Finished": (RUNNING.marked().in_state(State.FINISHED), False),
}


@rows(PAYLOADS)
def test_a_payload(situation, want):
    assert (
        bool(screening.settled_as(situation.job, situation.quick().snapshot, situation.read, lambda: NOW))
        is want
    )


@rows({"a finished job needs no other read": (FINISHED, True), "any other does": (QUEUED.marked(), False)})
def test_a_payload_alone(situation, want):
    assert (
        bool(screening.settled_as(situation.job, situation.quick().snapshot, lambda _: None, lambda: NOW))
        is want
    )


def test_the_states_in_which_an_event_is_worth_screening():
    likely = [state for state in (*State, None) if screening.is_likely_settled(NEW.in_state(state).job)]
    assert likely == [State.PENDING, State.RUNNING, State.FINISHED]


@rows(
    {
        "a Workload in use is needed": (RUNNING, (False, True)),
        "so is a finished one with a finalizer": (RUNNING.workload_finished("Succeeded"), (False, True)),
        "one without is retired": (FINISHED, (True, False)),
        "one that failed to start is retired, but explains its job": (FAILED_TO_START, (True, True)),
    }
)
def test_a_listed_workload(situation, want):
    assert screening.retirement(situation.workload) == screening.Retirement(*want)


@rows(
    {
        "its job's visit covers a Workload": ({}, True),
        "not if the job was not listed": ({"marked_finished": None}, False),
        "nor if it is a predecessor's": ({"uid": "successor"}, False),
        "nor if the job was passed over as finished": ({"marked_finished": True}, False),
        "unless the Workload is retired too": ({"marked_finished": True, "retired": True}, True),
    }
)
def test_what_a_sweep_has_covered(situation, want):
    listed = {"uid": "first", "retired": False, "marked_finished": False} | situation
    assert screening.was_screened(QUEUED.workload["metadata"]["name"], QUEUED.snapshot.ref, **listed) is want


def owned_by(**changes):
    [owner] = QUEUED.workload["metadata"]["ownerReferences"]
    return QUEUED.with_workload(metadata={"ownerReferences": [owner | changes]})


@rows(
    {
        "a Workload leads to its job": (QUEUED, QUEUED.snapshot),
        "not if it is another integration's": (
            QUEUED.with_workload(metadata={"labels": {names.MANAGED_LABEL: None}}),
            None,
        ),
        "nor if its kind is not installed": (owned_by(kind="Other"), None),
        "nor if no job could have that name": (owned_by(name="../job"), None),
        "nor if its owners are no list": (QUEUED.with_workload(metadata={"ownerReferences": "job"}), None),
    }
)
def test_the_owner(situation, want):
    assert screening.owner_of(situation.workload, [APACHE.kind], Settings()) == want


def test_a_name_alone_leads_to_each_kind_that_could_own_it():
    kinds = [APACHE.kind, ApacheClusters.kind, KubeflowApplications.kind]
    found = screening.likely_owners(
        Ref(WORKLOADS, "team", QUEUED.workload["metadata"]["name"]), kinds, Settings()
    )
    assert [(each.kind, each.ref.name) for each in found] == [
        (APACHE.kind, "job"),
        (KubeflowApplications.kind, "job"),
    ]
