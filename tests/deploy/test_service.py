import re

from tests.deploy.manifests import ROOT, container, only, render, revision
from usher_core.model.settings import Settings

DOCKERFILE = (ROOT / "Dockerfile").read_text()
MANUAL = (ROOT / "docs" / "install.md").read_text()


def test_the_service_is_private_and_keeps_one_replica():
    labels = only(render(), "Service")["metadata"]["labels"]
    assert labels["networking.knative.dev/visibility"] == "cluster-local"
    assert revision(render())["metadata"]["annotations"]["autoscaling.knative.dev/min-scale"] == "1"


def test_the_container_is_unprivileged():
    assert container(render())["securityContext"] == {
        "runAsNonRoot": True,
        "allowPrivilegeEscalation": False,
        "readOnlyRootFilesystem": True,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    assert re.search(r"^USER [1-9]\d*:\d+$", DOCKERFILE, re.MULTILINE)


def test_the_pod_uses_no_field_that_knative_gates():
    # The CRD accepts gated fields. Only Knative's webhook, which does not run here, refuses them.
    ungated = {"serviceAccountName", "containerConcurrency", "timeoutSeconds", "enableServiceLinks"}
    assert set(revision(render())["spec"]) <= ungated | {"containers", "volumes"}
    assert [set(volume) for volume in revision(render())["spec"]["volumes"]] == [{"name", "configMap"}]


def test_the_router_gets_a_thread_for_each_request():
    assert {"name": "FUNCTION_TARGET", "value": "on_event"} in container(render())["env"]
    assert f"THREADS={revision(render())['spec']['containerConcurrency']} " in DOCKERFILE


def test_the_shipped_settings_are_the_defaults():
    assert Settings.from_environment(only(render(), "ConfigMap")["data"]) == Settings()


def test_the_manuals_overlay_works(tmp_path):
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    overlay = tmp_path / "overlay"
    overlay.mkdir()
    shown = re.search(r"## With kustomize.*?```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]
    (overlay / "kustomization.yaml").write_text(shown)

    manifests = render(overlay)

    settings = only(manifests, "ConfigMap")
    assert Settings.from_environment(settings["data"]) == Settings(metadata_conflicts="reject")
    assert settings["metadata"]["name"] != only(render(), "ConfigMap")["metadata"]["name"]
    assert container(manifests) == container(render()) | {
        "image": "registry.example.com/usher:0.2.0",
        "envFrom": [{"configMapRef": {"name": settings["metadata"]["name"]}}],
    }
    assert len(manifests) == len(render())


def test_the_build_context_is_what_the_image_copies():
    copied = re.findall(r"^COPY (\S+)", DOCKERFILE, re.MULTILINE)
    let_in = re.findall(r"^!(\S+)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert sorted(copied) == sorted(let_in)
    assert [path for path in copied if not (ROOT / path).exists()] == []


def test_the_image_has_only_the_core_and_the_functions():
    copied = set(re.findall(r"^COPY (\S+)", DOCKERFILE, re.MULTILINE))
    assert copied == {"LICENSE", "requirements/image.lock", "core/usher_core", "functions/usher_functions"}


def test_the_image_has_the_tested_versions_without_the_sandboxs():
    image, tested = (
        {line.split()[0] for line in (ROOT / "requirements" / name).read_text().splitlines()}
        for name in ("image.lock", "dev.lock")
    )
    assert image < tested
    assert [pin for pin in image if "rattler" in pin] == []
