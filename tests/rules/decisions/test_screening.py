"""Whether a payload or a list, which may be old or forged, shows that a job needs no reconcile."""

from dataclasses import replace

from tests.harness.jobs import ApacheClusters, KubeflowApplications
from tests.rules.decisions.decision import rows
from tests.rules.decisions.situation import APACHE, NEW, NOW, QUEUED, RUNNING
from usher_core.engine import owners, screening
from usher_core.model import names
from usher_core.model.names import State
from usher_core.model.resources import WORKLOADS, Ref
from usher_core.model.settings import Settings
from usher_core.rules.decide import MAX_READS

FINISHED = RUNNING.reporting("succeeded").without_pods().workload_finished("Succeeded").retired().marked()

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


UNLABELLED = FINISHED.with_workload(metadata={"labels": {names.FINISHED_LABEL: None}})


@rows(
    {
        "its job's visit covers a Workload": ((QUEUED, False), True),
        "not if the job was not listed": ((QUEUED, None), False),
        "nor if the job was passed over as finished": ((QUEUED, True), False),
        "unless the Workload is labelled as finished too": ((FINISHED, True), True),
        "which it is not, if an earlier release finished it": ((UNLABELLED, True), False),
    }
)
def test_what_a_sweep_has_covered(situation, want):
    situation, marked_finished = situation
    assert screening.was_screened(situation.workload, marked_finished=marked_finished) is want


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
    assert owners.owner_of(situation.workload, [APACHE.kind], Settings()) == want


def test_a_name_alone_leads_to_each_kind_that_could_own_it():
    kinds = [APACHE.kind, ApacheClusters.kind, KubeflowApplications.kind]
    found = owners.likely_owners(
        Ref(WORKLOADS, "team", QUEUED.workload["metadata"]["name"]), kinds, Settings()
    )
    assert [(each.kind, each.ref.name) for each in found] == [
        (APACHE.kind, "job"),
        (KubeflowApplications.kind, "job"),
    ]
