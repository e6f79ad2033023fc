"""What Usher stores has a format version, and what a later release has stored is left alone."""

from tests.rules.decisions.decision import decided, rows, step_of
from tests.rules.decisions.executor import WAITING, an_executor
from tests.rules.decisions.situation import ADMITTED, NEW, RUNNING
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.names import Action

NEWER = {names.FORMAT_LABEL: str(names.FORMAT_VERSION + 1)}


def newer(situation):
    return situation.with_workload(metadata={"labels": NEWER})


LEFT_ALONE = {
    "a start": (newer(ADMITTED), "Workload"),
    "an eviction": (newer(RUNNING.evicted()), "Workload"),
    "a run that this release would stop": (newer(RUNNING.resized(5)), "Workload"),
    "a deleted job's Workload": (newer(RUNNING).deleted(), "Workload"),
    "an executor": (an_executor().whose_run(newer), "Workload"),
    "one whose block is newer": (WAITING.admitted().whose_block(newer), "Workload"),
    "a job that has no Workload": (NEW.labelled(NEWER), "SparkApplication"),
}


@rows(LEFT_ALONE)
def test_newer_state_gets_only_a_warning(situation, want):
    event = step_of(situation).change.event
    assert (event["reason"], event["involvedObject"]["kind"]) == ("NewerFormat", want)


def test_a_tenant_cannot_escape_an_eviction_by_the_label():
    assert decided(RUNNING.evicted().labelled(NEWER)).action is Action.STOP


STAMPED = {
    "a new Workload": (NEW, Action.CREATE_WORKLOAD),
    "an earlier one, at its next edit": (
        ADMITTED.with_workload(metadata={"labels": {names.FORMAT_LABEL: None}}),
        Action.RECORD_START,
    ),
    "a job, with its next state": (RUNNING.evicted(), Action.STOP),
}


@rows(STAMPED)
def test_writes_carry_the_version(situation, want):
    decision = decided(situation)
    assert decision.action is want
    assert dig(decision.metadata, "labels", names.FORMAT_LABEL) == "3"
