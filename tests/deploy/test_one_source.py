"""Kustomize and `usher install` give the same objects."""

import runpy
import shutil
from dataclasses import replace

import pytest

from tests.deploy.manifests import DEFAULT, ROOT, container, only, render
from usher_cli.commands.install.choices import Choices
from usher_cli.commands.install.manifests import manifests
from usher_cli.commands.kind.component import source
from usher_cli.installation.deployed import INSTALLED_LABEL
from usher_cli.installation.installed import ref_of
from usher_cli.installation.references import watched_as
from usher_core.kinds import BUILT_IN
from usher_core.model.resources import Resource

IMAGE = "dev.local/kueue-usher:dev"
SUSPEND = ["suspend-on-create/apache-spark", "suspend-on-create/kubeflow-spark"]
SUSPEND += ["default-queue/apache-spark", "default-queue/kubeflow-spark", "kueue-claims"]
BOTH = Choices(IMAGE, BUILT_IN, namespaces=("analytics", "research"))
CASES = {
    "both operators": ([], BOTH),
    "fair sharing": (["fair-sharing"], replace(BOTH, fair_sharing=True)),
    "mutating policies before 1.36": (SUSPEND, replace(BOTH, mutating_version="v1beta1")),
    "mutating policies from 1.36": ([*SUSPEND, "suspend-on-create/v1"], replace(BOTH, mutating_version="v1")),
    "spark-submit": (
        [*SUSPEND, "spark-submit", "suspend-on-create/v1"],
        replace(BOTH, mutating_version="v1", spark_submit=True),
    ),
}


def comparable(objects):
    """Each hashes the settings in its own way, and only the command labels its objects."""
    settings = only(objects, "ConfigMap")
    assert container(objects)["envFrom"] == [{"configMapRef": {"name": settings["metadata"]["name"]}}]
    settings["metadata"]["name"] = container(objects)["envFrom"] = "settings"
    settings["data"] = {key: value.replace(" ", "") for key, value in settings["data"].items()}
    for each in objects:
        each["metadata"].setdefault("labels", {}).pop(INSTALLED_LABEL, None)
    return {ref_of(each): each for each in objects}


@pytest.mark.parametrize(("components", "choices"), CASES.values(), ids=list(CASES))
def test_the_command_chooses_what_an_overlay_would(tmp_path, components, choices):
    overlay = shutil.copytree(DEFAULT, tmp_path / "knative") / "overlays/chosen-namespaces"
    listed = "".join(f"  - ../../components/{each}\n" for each in ["kubeflow-spark", *components])
    file = overlay / "kustomization.yaml"
    file.write_text(file.read_text().replace("apache-spark\n", f"apache-spark\n{listed}"))

    assert comparable(manifests(choices)) == comparable(render(overlay))


def test_the_generated_components_are_current():
    generated = runpy.run_path(ROOT / "deploy/generate.py")["generated"]()
    stale = [str(path.relative_to(ROOT)) for path, text in generated.items() if path.read_text() != text]
    assert (len(generated), stale) == (14, []), "Run python deploy/generate.py."


def test_a_changed_setting_replaces_the_pods():
    changed = replace(BOTH, settings={"USHER_WORK_SECONDS": "5"})
    assert container(manifests(changed))["envFrom"] != container(manifests(BOTH))["envFrom"]


@pytest.mark.parametrize(
    ("kind", "plural", "want"),
    [
        ("RenderJob", "renderjobs", "RenderJob"),
        ("Query", "queries", "Query"),
        ("Process", "processes", "Process"),
        ("Analysis", "analyses", "analyse"),
        ("Batch", "batches", "batche"),
        ("Replay", "replays", None),
        ("Corpus", "corpora", None),
    ],
)
def test_a_source_names_the_kind_from_which_knative_guesses_the_right_plural(kind, plural, want):
    assert watched_as(Resource("example.com", "v1", kind, plural)) == want


def test_the_source_of_such_a_kind_uses_that_name():
    resource = Resource("example.com", "v1", "Analysis", "analyses")
    assert source("analyses", [resource])["spec"]["resources"][0]["kind"] == "analyse"
