"""Kustomize, Helm and `usher install` give the same objects."""

import random
import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner

from deploy.generate import generated
from tests.deploy.helm import needs_helm, template
from tests.deploy.manifests import DEFAULT, ROOT, container, only, parse, render
from usher_cli.commands.install.choices import Choices
from usher_cli.commands.install.manifests import manifests
from usher_cli.commands.kind.component import source
from usher_cli.installation.deployed import INSTALLED_LABEL, VERSION_LABEL
from usher_cli.installation.installed import ref_of
from usher_cli.installation.references import watched_as
from usher_cli.main import usher
from usher_core import __version__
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
    """Each hashes the settings in its own way, kustomize labels only its base, and Helm has annotations."""
    settings = only(objects, "ConfigMap")
    (functions,) = (each for each in objects if each["kind"] in ("Service", "Deployment"))
    template = functions["spec"]["template"]
    (own,) = template["spec"]["containers"]
    assert own["envFrom"] == [{"configMapRef": {"name": settings["metadata"]["name"]}}]
    assert functions["metadata"]["labels"][VERSION_LABEL] == __version__
    settings["metadata"]["name"] = own["envFrom"] = "settings"
    settings["data"] = {key: value.replace(" ", "") for key, value in settings["data"].items()}
    template["metadata"].setdefault("annotations", {}).pop("kueue-usher.dev/settings", None)
    for metadata in (each["metadata"] for each in objects):
        metadata.setdefault("annotations", {}).pop("helm.sh/resource-policy", None)
        for label in (INSTALLED_LABEL, VERSION_LABEL):
            metadata.setdefault("labels", {}).pop(label, None)
    return {ref_of(each): each for each in objects}


@pytest.mark.parametrize(("components", "choices"), CASES.values(), ids=list(CASES))
def test_the_command_chooses_what_an_overlay_would(tmp_path, components, choices):
    overlay = shutil.copytree(DEFAULT, tmp_path / "knative") / "overlays/chosen-namespaces"
    listed = "".join(f"  - ../../components/{each}\n" for each in ["kubeflow-spark", *components])
    file = overlay / "kustomization.yaml"
    file.write_text(file.read_text().replace("apache-spark\n", f"apache-spark\n{listed}"))

    assert comparable(manifests(choices)) == comparable(render(overlay))


def options_and_values(seed):
    """Return the options of `usher install` and the chart's values for one random set of choices."""
    choose = random.Random(seed).choice
    operators = choose([["apache"], ["kubeflow"], ["apache", "kubeflow"], []])
    mutating = choose(["v1", "v1beta1", *(["none"] if operators else [])])
    spark_submit = mutating != "none" and (not operators or choose([True, False]))
    knative, fair_sharing, namespaces = choose([True, False]), choose([True, False]), choose([[], ["a", "b"]])
    oidc = knative and choose([True, False])
    settings = choose([{}, {"USHER_KUEUE_NAMESPACE": "queues", "USHER_KUEUE_DEPLOYMENT": "kueue"}])
    flags = {
        f"--mutating-policies={mutating}": mutating != "none",
        f"--namespaces={','.join(namespaces)}": namespaces,
        "--spark-submit": spark_submit,
        "--fair-sharing": fair_sharing,
        "--without-knative": not knative,
        "--oidc": oidc,
    }
    options = [*filter(flags.get, flags), *(f"--operator={each}" for each in operators)]
    return [*options, *(f"--set={name}={value}" for name, value in settings.items())], {
        "image": dict(zip(("repository", "tag"), IMAGE.split(":"), strict=True)),
        "operators": {name: name in operators for name in ("apache", "kubeflow")},
        "mutatingPolicies": mutating,
        "sparkSubmit": spark_submit,
        "fairSharing": fair_sharing,
        "knative": {"enabled": knative, "oidc": oidc},
        "namespaces": namespaces,
        "settings": settings,
    }


@needs_helm
@pytest.mark.parametrize("seed", range(16))
def test_the_chart_renders_what_the_command_exports_with_no_cluster(seed, tmp_path):
    options, values = options_and_values(seed)
    arguments = ["install", f"--image={IMAGE}", "--export", *options]
    exported = CliRunner().invoke(usher, arguments, env={"KUBECONFIG": str(tmp_path / "none")})
    assert exported.exit_code == 0, exported.stderr
    assert comparable(template(values)) == comparable(parse(exported.stdout))


@pytest.mark.parametrize(
    ("setting", "is_exported"),
    [
        ("OTEL_EXPORTER_OTLP_HEADERS=authorization=hunter2", False),
        ("HTTPS_PROXY=http://ann:hunter2@proxy.example.com", False),
        ("https_proxy=ann:hunter2@proxy.example.com:3128", False),
        ("OTEL_EXPORTER_OTLP_ENDPOINT=https://hunter2@otlp.example.com", False),
        ("VENDOR_TOKEN=hunter2", False),
        ("HTTPS_PROXY=http://hunter2.example.com:3128", True),
        ("OTEL_RESOURCE_ATTRIBUTES=host=a:1,owner=hunter2@example.com", True),
    ],
)
def test_an_export_holds_no_credential(setting, is_exported):
    options = ["--export", "--offline", "--operator=kubeflow", f"--set={setting}"]
    result = CliRunner().invoke(usher, ["install", f"--image={IMAGE}", *options])
    assert (result.exit_code == 0, "hunter2" in result.output) == (is_exported, is_exported)


def test_the_generated_files_are_current():
    files = generated()
    stale = [str(path.relative_to(ROOT)) for path, text in files.items() if path.read_text() != text]
    assert (len(files), stale) == (22, []), "Run `make generate`."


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
