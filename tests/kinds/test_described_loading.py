"""Each mistake in a description is reported at load, with its file, field and cause."""

import json

import pytest
import yaml

from tests.harness.jobs.render_job import DESCRIPTION
from usher_core.kinds import BUILT_IN
from usher_core.kinds.described import InvalidDescription, load, load_folder
from usher_core.kinds.described.loading import MAX_BYTES

TEXT = DESCRIPTION.read_text()
COUNT = "count: object.spec.renderers.replicas"

# What is replaced, by what, and how the message goes on after the file's name.
MISTAKES = {
    "an unknown field": (COUNT, "cuont: 1", ": podSets[1].cuont: no such field"),
    "a missing field": (", effect: stops", "", ": hold.effect: is required"),
    "an unknown effect": ("stops", "kills", ": hold.effect: Input should be 'stops', 'drains' or 'nothing'"),
    "a hold that changes nothing": ("null", "true", ": hold: held and released must differ"),
    "a path outside the spec": ("spec.paused", "status.paused", ": hold.path: write a path of field names"),
    "a path with an index": ("spec.coordinator.", "spec.roles[0].", ": podSets[0].template: write a path"),
    "bad CEL": (COUNT, "count: 1 +", ": podSets[1].count: at 1:4: Syntax error"),
    "an unknown name": (COUNT, "count: job.n", ": podSets[1].count: at 1:4: undeclared reference to 'job"),
    "an unknown variable": (COUNT, "count: variables.n", ": podSets[1].count: variables.n is not defined"),
    "a variable used before its definition": (
        "podSets:",
        "variables: {a: variables.b, b: 1}\npodSets:",
        ": variables.a: variables.b is not defined",
    ),
    "a test for a count": (COUNT, "count: 1 < 2", ": podSets[1].count: it gives bool, where a whole number"),
    "a string for a test": (" == 'Done'", " + 'Done'", ": status.succeeded: it gives string, where true or"),
    "a list for an expression": (COUNT, "count: [1]", ": podSets[1].count: write a CEL expression"),
    "a pod set without a size": ("template: spec.coordinator.template", "count: 1", ": podSets[0]: give a"),
    "a budget beside a template": (COUNT, "budget: example.com/b", ": podSets[1]: a budget takes the place"),
    "two pod sets of one name": ("name: renderer", "name: coordinator", ": podSets: each needs a name"),
    "a selector for a label": ("example.com/render-job", "a=b,c", ": pods.label: String should match"),
    "a key given twice": (COUNT, f"{COUNT}\n    count: 1", ", line 8: the key 'count' is given twice"),
    "a tab": ("  label:", "\tlabel:", ", line 10: not YAML or JSON: found"),
    "a negation that YAML would drop": (
        "ready: ",
        "ready: ! ",
        ", line 13: a value that starts with ! needs",
    ),
    "a negation after a tab": ("ready: ", "ready:\t! ", ", line 13: a value that starts with ! needs"),
    "two documents": ("podSets:", "---\npodSets:", " must hold one description"),
    "an empty file": (TEXT, "", " must hold one description"),
    "a huge file": ("podSets:", "#" * MAX_BYTES + "\npodSets:", " is larger than 256 KiB"),
}


@pytest.mark.parametrize(("old", "new", "want"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake_is_named(tmp_path, old, new, want):
    file = tmp_path / "kind.yaml"
    file.write_text(TEXT.replace(old, new, 1))
    with pytest.raises(InvalidDescription) as refusal:
        load(file)
    assert str(refusal.value).startswith(f"{file}{want}")


def test_several_mistakes_are_reported_together(tmp_path):
    file = tmp_path / "kind.yaml"
    file.write_text(TEXT.replace("stops", "kills").replace("ready:", "raedy:"))
    with pytest.raises(InvalidDescription) as refusal:
        load(file)
    fields = [line.split(": ")[1] for line in str(refusal.value).splitlines()]
    assert fields == ["hold.effect", "status.ready", "status.raedy"]


@pytest.mark.parametrize(
    ("pod_sets", "want"),
    [([{"name": "a", "count": "total([1])", "template": "spec.a"}], "podSets[0].count"), ([], "podSets")],
    ids=["with a mistake in its only item", "that is empty"],
)
def test_a_list_gets_one_message(tmp_path, pod_sets, want):
    (file := tmp_path / "kind.json").write_text(json.dumps(yaml.safe_load(TEXT) | {"podSets": pod_sets}))
    with pytest.raises(InvalidDescription) as refusal:
        load(file)
    assert [line.split(": ")[1] for line in str(refusal.value).splitlines()] == [want]


SAVED = {
    "as JSON with tabs": json.dumps(yaml.safe_load(TEXT), indent="\t").encode(),
    "with a BOM and CRLF": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "as UTF-16": TEXT.encode("utf-16"),
    "between document markers": f"---\n{TEXT}\n---\n".encode(),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=list(SAVED))
def test_how_it_is_saved_changes_nothing(tmp_path, content):
    (tmp_path / "kind.yaml").write_bytes(content)
    saved, clean = (load(file).description.expressions() for file in (tmp_path / "kind.yaml", DESCRIPTION))
    assert [e.source for e in saved.values()] == [e.source for e in clean.values()]


def test_a_mounted_config_map_gives_each_kind_once(tmp_path):
    (tmp_path / "..2026_01_01").mkdir()
    (tmp_path / "..2026_01_01/render.yaml").write_text(TEXT)
    (tmp_path / "..data").symlink_to("..2026_01_01")
    (tmp_path / "render.yaml").symlink_to("..data/render.yaml")
    (tmp_path / ".#render.yaml").write_text("an editor's copy")
    (tmp_path / "README.md").write_text("Notes.")
    assert [kind.resource.kind for kind in load_folder(tmp_path, BUILT_IN)] == ["RenderJob"]


SPARK = TEXT.replace("example.com,", "spark.apache.org,").replace("renderjobs", "sparkclusters")


@pytest.mark.parametrize(
    ("second", "want"),
    [(TEXT, "a.yaml describes renderjobs.example.com too"), (SPARK, "Usher itself describes sparkclusters")],
    ids=["another file's", "a built-in one"],
)
def test_a_resource_is_described_once(tmp_path, second, want):
    (tmp_path / "a.yaml").write_text(TEXT)
    (tmp_path / "b.yaml").write_text(second)
    with pytest.raises(InvalidDescription, match=rf"b\.yaml: resource: .*{want}"):
        load_folder(tmp_path, BUILT_IN)


def test_a_missing_folder_is_no_empty_one(tmp_path):
    with pytest.raises(InvalidDescription, match=r"USHER_KINDS_DIR: .* is not a folder"):
        load_folder(tmp_path / "absent", BUILT_IN)
