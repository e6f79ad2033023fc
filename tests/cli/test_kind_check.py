"""`usher kind check` and `usher kind schema`, against CRDs on a real API server."""

import json
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from jsonschema import Draft202012Validator

from usher_cli.commands.kind.fields import check_fields
from usher_cli.main import usher
from usher_cli.sandbox import Sandbox
from usher_core.kinds.described import load

ROOT = Path(__file__).parents[2]
RENDER_JOB = ROOT / "examples/guide/kinds/render-job.yaml"
SHIPPED = sorted((ROOT / "examples/kinds").glob("*.yaml"))
SCHEMA = ROOT / "schemas/kind-description.json"


def edited(folder, *changes):
    text = RENDER_JOB.read_text()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (file := folder / "kind.yaml").write_text(text)
    return file


def check(sandbox, file, stdin=None):
    arguments = ["kind", "check", str(file), "--kubeconfig", str(sandbox.kubeconfig)]
    return CliRunner().invoke(usher, arguments, input=stdin)


def failures(result):
    return [line for line in result.stdout.splitlines() if line.startswith("failed")]


def test_a_plural_that_knative_cannot_guess_is_named(sandbox, tmp_path):
    assert "Knative" not in check(sandbox, edited(tmp_path, ("renderjobs", "analyses"))).stdout
    assert "cannot arrive at corpora" in check(sandbox, edited(tmp_path, ("renderjobs", "corpora"))).stdout


def test_a_right_description_passes_and_is_told_what_was_not_verified(sandbox):
    result = check(sandbox, RENDER_JOB)

    assert (result.exit_code, failures(result)) == (0, [])
    assert (
        "lets spec.renderers.template hold anything (x-kubernetes-preserve-unknown-fields)" in result.stdout
    )
    assert "the API server accepts the admission policy" in result.stdout


MISTAKES = {
    "a plural": ("plural: renderjobs", "plural: renderjob", "Did you mean 'renderjobs.example.com'?"),
    "a kind": ("kind: RenderJob", "kind: Renderjob", "Write RenderJob."),
    "a version": ("version: v1", "version: v2", "does not serve v2. It serves v1."),
    "the hold's path": ("spec.paused", "spec.pause", "spec has no field 'pause'. Did you mean 'paused'?"),
    "a value's type": ("held: true", "held: 'true'", "is of type string, and spec.paused of type boolean"),
    "a template's path": ("spec.coordinator.template", "spec.coordinator.templat", "mean 'template'?"),
    "a template that is none": ("spec.coordinator.template", "spec.coordinator", "has no spec.containers"),
    "a chain": (
        "count: object.spec.renderers.replicas",
        "count: object.spec.renderers.replica",
        "'replicas'?",
    ),
    "an optional chain": ("?phase.orValue('') == 'Done'", "?fase.orValue('') == 'Done'", "mean 'phase'?"),
    "a function of Usher's alone": ("== 'Done'", "== 'Done' && math.abs(1) == 1", "has no math.abs"),
    "a sum in Usher's form": ("== 'Done'", "== 'Done' && sum([1]) == [1].sum()", "has no sum"),
}


@pytest.mark.parametrize(("old", "new", "want"), MISTAKES.values(), ids=list(MISTAKES))
def test_a_mistake_is_named(sandbox, tmp_path, old, new, want):
    result = check(sandbox, edited(tmp_path, (old, new)))

    (failure,) = failures(result)
    assert want in failure
    assert result.exit_code == 1


def test_every_mistake_is_reported_at_once(sandbox, tmp_path):
    changes = [MISTAKES[name][:2] for name in ("a kind", "a version", "the hold's path", "a chain")]
    assert len(failures(check(sandbox, edited(tmp_path, *changes)))) == 4


def test_standard_input_is_checked_as_a_file_is(sandbox):
    piped = check(sandbox, "-", json.dumps(yaml.safe_load(RENDER_JOB.read_text()), indent="\t"))
    assert (piped.exit_code, piped.stdout) == (0, check(sandbox, RENDER_JOB).stdout)


def test_a_bad_file_fails_and_the_rest_of_its_folder_is_checked(sandbox, tmp_path):
    good = edited(tmp_path, ("== 'Done'", "== 'Done' && [1].sum() == 1"))
    (tmp_path / "bad.yaml").write_text("a: [")
    result = check(sandbox, tmp_path)

    (failure,) = failures(result)
    assert "bad.yaml, line 2" in failure
    assert "accepts the admission policy" in result.stdout.partition(f"\n{good}\n")[2]
    assert result.exit_code == 1


BUDGET = "budget: example.com/budget"
PLACEMENTS = {
    "a template": ("template: spec.coordinator.template", None),
    "none": (BUDGET, "nodeSelector, tolerations"),
    "some fields": (
        f"{BUDGET}\n    placement: {{nodeSelector: spec.a, annotations: spec.b}}",
        "tolerations.",
    ),
    "another template": (f"{BUDGET}\n    placement: {{template: spec.coordinator.template}}", None),
}


@pytest.mark.parametrize(("pod_set", "lacking"), PLACEMENTS.values(), ids=list(PLACEMENTS))
def test_a_pod_set_that_cannot_take_an_admission_is_warned_of(sandbox, tmp_path, pod_set, lacking):
    lines = check(sandbox, edited(tmp_path, ("template: spec.coordinator.template", pod_set))).stdout
    warnings = [line for line in lines.splitlines() if line.startswith("warning  podSets[0].placement")]
    assert [f"no field for {lacking}" in line for line in warnings] == ([True] if lacking else [])


def test_a_cluster_scoped_resource_is_refused(sandbox, tmp_path):
    changes = [("group: example.com", "group: kueue.x-k8s.io"), ("renderjobs", "clusterqueues")]
    assert "is cluster-scoped" in check(sandbox, edited(tmp_path, *changes)).stdout


def test_text_in_a_string_is_no_chain(sandbox, tmp_path):
    assert failures(check(sandbox, edited(tmp_path, ("'Done'", "'object.spec.nothing'")))) == []


HOLDS = {
    "a value outside the enum": ({"type": "boolean", "enum": [False]}, [], "spec.paused cannot be true"),
    "absent, with a default": ({"type": "boolean", "default": True}, [], "it defaults to true"),
    "absent, but required": ({"type": "boolean"}, ["paused"], "is required, so it cannot be absent"),
}


@pytest.mark.parametrize(("field", "required", "want"), HOLDS.values(), ids=list(HOLDS))
def test_a_hold_must_be_storable(field, required, want):
    open_ended = {"x-kubernetes-preserve-unknown-fields": True}
    spec = {"properties": {"paused": field}, "required": required, **open_ended}
    findings = check_fields(load(RENDER_JOB).description, {"properties": {"spec": spec}, **open_ended})

    (failure,) = [finding.message for finding in findings if finding.verdict == "failed"]
    assert want in failure


def test_the_shipped_descriptions_fit_their_real_crds(shared):
    with Sandbox(crds=sorted((shared / "upstream/other-kinds").glob("*.crd.yaml"))) as box:
        for name in ("flink-deployment", "argo-workflow"):
            result = check(box, ROOT / f"examples/kinds/{name}.yaml")
            assert (result.exit_code, failures(result)) == (0, [])


def test_the_published_schema_is_current():
    printed = CliRunner().invoke(usher, ["kind", "schema"]).stdout
    assert SCHEMA.read_text() == printed, f"Run `usher kind schema > {SCHEMA.relative_to(ROOT)}`."


@pytest.mark.parametrize("file", [RENDER_JOB, *SHIPPED], ids=lambda file: file.stem)
def test_the_schema_accepts_each_example_but_not_with_a_stray_field(file):
    validator, description = (
        Draft202012Validator(json.loads(SCHEMA.read_text())),
        yaml.safe_load(file.read_text()),
    )
    validator.validate(description)
    assert not validator.is_valid(description | {"podsets": []})
