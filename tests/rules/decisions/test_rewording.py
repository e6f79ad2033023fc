"""No decision reads a sentence: every row of every table decides the same in other words."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from tests.rules.decisions.decision import decided
from tests.rules.decisions.situation import merged
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.names import Action, Reason, State
from usher_core.rules.lifecycle.cause import Ending


def every_row():
    for path in sorted(Path(__file__).parent.glob("test_*.py")):
        if path != Path(__file__):
            table = getattr(import_module(f"tests.rules.decisions.{path.stem}"), "CASES", {})
            yield from (pytest.param(row[0], id=f"{path.stem}: {name}") for name, row in table.items())


def reworded(situation, words):
    job, workload = situation.job, situation.workload
    job = job and merged(job, {"metadata": {"annotations": {names.MESSAGE_ANNOTATION: words}}})
    for section in ("conditions", "admissionChecks"):
        if entries := dig(workload, "status", section):
            workload = merged(
                workload, {"status": {section: [entry | {"message": words} for entry in entries]}}
            )
    if releasing := dig(workload, "metadata", "annotations", names.RELEASING_ANNOTATION):
        annotations = {names.RELEASING_ANNOTATION: f"{releasing.partition(':')[0]}: {words}"}
        workload = merged(workload, {"metadata": {"annotations": annotations}})
    return replace(situation, job=job, workload=workload)


def apart_from_marking(decision):
    """Other words are written over, and are quoted in the marks."""
    if decision.state and decision.action in (None, Action.MARK):
        return decision.state, decision.reasons, decision.spec, decision.reads
    return replace(decision, metadata=None)


# The second is what a search for a phrase would most likely find.
WORDS = (
    "Ganz andere Worte",
    " ".join([*Reason, *State, *Ending, "does not exist forbidden evicted refuses"]),
)


@pytest.mark.parametrize("situation", list(every_row()))
def test_other_words_decide_the_same(situation):
    want = apart_from_marking(decided(situation))
    assert [apart_from_marking(decided(reworded(situation, words))) for words in WORDS] == [want, want]
