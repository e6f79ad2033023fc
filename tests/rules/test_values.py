"""Properties of the small pure pieces that everything else rests on."""

import json
from datetime import UTC, datetime, timedelta
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from usher_core.model.classes import PriorityClass
from usher_core.model.pod import STUCK_AFTER, Pod
from usher_core.model.quantity import format_quantity, parse_quantity
from usher_core.model.resources import PRIORITY_CLASSES, Ref, Resource
from usher_core.model.settings import Settings
from usher_core.model.text import clean
from usher_core.model.workload import workload_names
from usher_core.rules.records.start import PlacementRecord
from usher_core.rules.snapshot import Snapshot
from usher_core.rules.steps import Absent, Find, Get
from usher_core.rules.workload import priority

SCALARS = st.integers(0, 3) | st.text("ab", max_size=1) | st.booleans()
JSON = st.recursive(
    SCALARS | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text("ab", max_size=1), inner),
)
OBJECTS = st.dictionaries(st.text("ab", max_size=1), JSON)


@pytest.mark.parametrize(("one", "other"), [("2048Mi", "2Gi"), ("1000m", 1), ("1e3", "1k"), (".5", "500m")])
def test_equal_quantities(one, other):
    assert parse_quantity(one) == parse_quantity(other)


@pytest.mark.parametrize("text", ["", "1g", "1 Gi", "NaN", ".", "1e1.5", "١", "9" * 5000 + "x"])  # noqa: RUF001
def test_what_is_no_quantity(text):
    with pytest.raises(ValueError, match="not a Kubernetes quantity"):
        parse_quantity(text)


@given(st.integers(0, 2**70), st.sampled_from([1, 10**3, 10**9]), st.sampled_from(["cpu", "memory"]))
def test_a_quantity_survives_formatting(units, scale, resource):
    assert parse_quantity(format_quantity(Fraction(units, scale), resource)) == Fraction(units, scale)


@given(st.text())
def test_clean_text_is_one_printable_line(text):
    assert clean(text, 20).isprintable()
    assert len(clean(text, 20)) <= 20


@given(OBJECTS, OBJECTS, OBJECTS)
def test_no_record_that_a_tenant_writes_can_raise(spec, placed, replaced):
    record = PlacementRecord(admission="", placed=placed, replaced=replaced)
    assert isinstance(record.undo(spec), dict)
    assert isinstance(record.intact_in(spec), bool)


def test_a_record_undoes_its_own_changes_and_keeps_later_edits():
    before = {"count": 9, "moved": {"a": "b"}, "list": [{"own": 1}], "empty": {}}
    after = {"count": 3, "list": [{"own": 1}, {"ours": 1}], "empty": {"x": "y"}, "new": {"deep": {"x": "y"}}}
    record = PlacementRecord.parse(PlacementRecord.of("", before, after).model_dump_json())
    assert (record.undo(after), record.intact_in(after)) == (before, True)
    edited = {**after, "count": 4, "list": [{"ours": 1}, {"later": 1}]}
    assert record.undo(edited) == {**before, "count": 4, "list": [{"later": 1}]}
    assert not record.intact_in(edited)


def test_a_stuck_pod_stops_counting_after_its_grace_period():
    grace_ends = datetime(2030, 1, 1, tzinfo=UTC)
    pod = Pod.model_validate({"metadata": {"deletionTimestamp": grace_ends}, "status": {"phase": "Running"}})
    assert pod.uses_quota(grace_ends + STUCK_AFTER - timedelta(seconds=1))
    assert not pod.uses_quota(grace_ends + STUCK_AFTER)


def test_of_several_global_defaults_the_lowest_value_and_then_the_first_name_wins():
    # The API server allows a second default only in a race, so this is decided without one.
    classes = [
        {"metadata": {"name": name}, "value": value, "globalDefault": name != "plain"}
        for name, value in {"c": 1, "b": 1, "a": 2, "plain": 0}.items()
    ]
    snapshot = Snapshot(None, None).knowing(Find(PRIORITY_CLASSES, PriorityClass.model_validate), classes)
    snapshot = snapshot.knowing(Get(priority.DEFAULT_CLASS, dict), Absent.MISSING)
    assert priority.resolve(snapshot, None).class_ref.name == "b"


def test_a_workload_is_also_found_under_the_name_that_kueue_gives(shared):
    lines = (shared / "events/kueue-builtin-lifecycle.jsonl").read_text().splitlines()
    metadata = next(event for event in map(json.loads, lines) if event["kind"] == "Workload")["data"][
        "metadata"
    ]
    [owner] = metadata["ownerReferences"]
    ref = Ref(Resource(*owner["apiVersion"].split("/"), owner["kind"], ""), "", owner["name"])
    assert metadata["name"] in workload_names(ref, owner["uid"])


def test_namespaces_are_read_as_people_type_them():
    assert Settings.from_environment({"USHER_NAMESPACES": " a, b,\nc "}).namespaces == {"a", "b", "c"}
