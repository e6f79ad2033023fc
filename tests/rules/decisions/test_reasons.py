"""The annotation of reasons records which warnings have had their Event. Its job's owner can edit it."""

import json
from unittest.mock import ANY

from tests.rules.decisions.decision import decided, marks, rests, rows, warns, writes
from tests.rules.decisions.situation import NOW, QUEUED, RUNNING, a_job
from usher_core.model import names
from usher_core.model.names import Action, Reason, State
from usher_core.rules.decide import decide_with

MISSING_CLASS = a_job(priority="absent")
NOT_FOUND = Reason.WORKLOAD_PRIORITY_CLASS_NOT_FOUND
WARNED = MISSING_CLASS.marked()
STORED = WARNED.job["metadata"]["annotations"][names.REASONS_ANNOTATION]
GARBLED = {
    "no JSON": "{",
    "no list": "{}",
    "null": "null",
    "a list of numbers": "[1]",
    "an unknown reason": '[{"reason": "FromALaterVersion", "cause": "A."}]',
    "an unknown write": '[{"reason": "SchedulingFailure", "cause": "A.", "refused": "later"}]',
    "no cause": '[{"reason": "SchedulingFailure"}]',
    "a cause that is no text": '[{"reason": "SchedulingFailure", "cause": 1}]',
    "an empty cause": '[{"reason": "SchedulingFailure", "cause": ""}]',
    "deep nesting": "[" * 100_000,
}
EVERY_REASON = json.dumps([{"reason": reason, "cause": "Forged."} for reason in Reason])


def with_reasons(situation, text):
    return situation.annotated({names.REASONS_ANNOTATION: text})


def stores(text):
    return {"annotations": {names.REASONS_ANNOTATION: text}}


CASES = {
    "a new cause gets an Event": (MISSING_CLASS, warns(State.WAITING, NOT_FOUND)),
    "a stored one gets no other": (WARNED, rests(State.WAITING, NOT_FOUND)),
    "not even if the message is lost": (
        WARNED.annotated({names.MESSAGE_ANNOTATION: None}),
        marks(State.WAITING, NOT_FOUND),
    ),
    "another cause of the same reason gets its own": (
        WARNED.labelled({names.PRIORITY_CLASS_LABEL: "other"}),
        warns(State.WAITING, NOT_FOUND),
    ),
    "a reason that no longer holds is removed": (
        with_reasons(QUEUED.marked(), STORED),
        marks(State.PENDING, metadata=stores(None)),
    ),
    **{
        f"a value with {fault} is removed": (
            with_reasons(QUEUED.marked(), text).quick(),
            marks(State.PENDING, metadata=stores(None)),
        )
        for fault, text in GARBLED.items()
    },
    "a garbled value silences no warning": (with_reasons(WARNED, "{"), warns(State.WAITING, NOT_FOUND)),
    "nor do forged reasons": (with_reasons(WARNED, EVERY_REASON), warns(State.WAITING, NOT_FOUND)),
    "they start nothing": (with_reasons(QUEUED, EVERY_REASON).quick(), marks(State.PENDING, spec=None)),
    "they stop nothing": (with_reasons(RUNNING, EVERY_REASON).quick(), marks(State.RUNNING, spec=None)),
    "they prevent no eviction": (
        with_reasons(RUNNING.evicted(), EVERY_REASON).quick(),
        writes(Action.STOP, State.STOPPING, spec={"suspend": True}),
    ),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want


def test_it_stores_the_reason_the_cause_and_the_remedy():
    assert json.loads(STORED) == [{"reason": "WorkloadPriorityClassNotFound", "cause": ANY, "remedy": ANY}]


def test_an_event_that_is_sent_again_has_the_same_name():
    first, again = (
        decide_with(s.snapshot, s.read, lambda: NOW)[1] for s in (MISSING_CLASS, with_reasons(WARNED, None))
    )
    assert first.change.name == again.change.name
