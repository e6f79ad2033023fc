"""What `decide` makes of a situation, as one value without a word of English."""

from dataclasses import dataclass, field
from unittest.mock import ANY

import pytest

from tests.rules.decisions.situation import NOW
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.names import Action
from usher_core.model.resources import WORKLOADS
from usher_core.rules.decide import decide_with
from usher_core.rules.steps import Announce, Create, Done, Get, Patch


@dataclass(frozen=True)
class Decision:
    action: Action | None
    """None if there is nothing to write."""
    state: names.State | None = None
    reasons: tuple = ()
    look_again: bool = False
    ending: str | None = None
    """What a barred Workload is to come to."""
    needs_group: bool = False

    # These are compared only in the rows that name them.
    spec: object = field(default_factory=lambda: ANY)
    """Of the patch or the new Workload. A pod set is shown as its count, and a class as its name."""
    status: object = field(default_factory=lambda: ANY)
    """Of the patch. A condition is shown as its status and reason."""
    metadata: object = field(default_factory=lambda: ANY)
    changed: object = field(default_factory=lambda: ANY)
    """The names of the objects that are written together. A block is shown as its number."""
    event: object = field(default_factory=lambda: ANY)
    """The reason of the Event that follows the write."""
    reads: object = field(default_factory=lambda: ANY)
    """All but those of the job and of a Workload by name."""
    classes_read: object = field(default_factory=lambda: ANY)


def writes(action, state=None, *reasons, **details):
    return Decision(action, state, reasons, **details)


def marks(state, *reasons, **details):
    return writes(Action.MARK, state, *reasons, **details)


def warns(state, *reasons, **details):
    """The Event comes first, and then the marks."""
    return writes(Action.WARN, state, *reasons, **details)


def bars_start(ending):
    """The first step of giving quota back that Kueue has not asked for."""
    return writes(Action.BAR_START, ending=ending)


def rests(state=None, *reasons, **details):
    """Until the next event."""
    return Decision(None, state, reasons, **details)


def looks_again(state=None, *reasons):
    """No event will tell of what it waits for."""
    return Decision(None, state, reasons, look_again=True)


def leaves_it_to_its_group():
    return Decision(None, needs_group=True)


def rows(table):
    return pytest.mark.parametrize(("situation", "want"), table.values(), ids=list(table))


def step_of(situation):
    return decide_with(situation.snapshot, situation.read, lambda: NOW)[1]


def decided(situation):
    snapshot, step = decide_with(situation.snapshot, situation.read, lambda: NOW)
    reads = [name for read in snapshot.answers if (name := _name_of(read, snapshot))]
    seen = {
        "state": step.report and step.report.state,
        "reasons": tuple(notice.reason for notice in step.report.notices) if step.report else (),
        "reads": reads,
        "classes_read": [name for name in reads if "priorityclasses" in name],
    }
    if isinstance(step, Done):
        nothing = dict.fromkeys(("spec", "status", "metadata", "changed", "event"))
        return Decision(None, look_again=step.look_again, needs_group=step.needs_group, **seen, **nothing)
    change = step.change
    body = (
        change.manifest if isinstance(change, Create) else change.patch if isinstance(change, Patch) else {}
    )
    releasing = dig(body, "metadata", "annotations", names.RELEASING_ANNOTATION)
    return Decision(
        step.action,
        ending=releasing.partition(":")[0] if releasing and ":" in releasing else None,
        spec=_shortened(body.get("spec")),
        status=_shortened(body.get("status")),
        metadata=body.get("metadata"),
        changed=[] if isinstance(change, Announce) else [_short_name(c.ref) for c in (change, *step.also)],
        event=step.then and step.then.event["reason"],
        **seen,
    )


def _short_name(ref):
    return int(ref.name.rpartition("-")[2]) if ref.name.startswith("extras-") else ref.name


def _name_of(read, snapshot):
    if not isinstance(read, Get):
        return read.resource.plural
    ref = read.ref
    return None if ref == snapshot.ref or ref.resource == WORKLOADS else f"{ref.resource.plural}/{ref.name}"


_SHORT_FORMS = {
    "podSets": lambda pod_sets: {pod_set["name"]: pod_set["count"] for pod_set in pod_sets},
    "priorityClassRef": lambda ref: ref and f"{ref['kind']}/{ref['name']}",
    "conditions": lambda conditions: {c["type"]: (c["status"] == "True", c["reason"]) for c in conditions},
}


def _shortened(section):
    return section and {
        key: _SHORT_FORMS[key](value) if key in _SHORT_FORMS else value for key, value in section.items()
    }
