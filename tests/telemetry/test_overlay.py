"""The manual's way to turn telemetry on."""

import re

from tests.conftest import ROOT
from tests.deploy.manifests import container, only, render
from usher_functions.telemetry import Signal, wanted_signals


def test_the_manuals_overlay_turns_it_on(tmp_path):
    manual = (ROOT / "docs/monitoring.md").read_text()
    shown = re.search(r"## Metrics and traces.*?```yaml\n(.*?)```", manual, re.DOTALL)[1]
    (tmp_path / "deploy").symlink_to(ROOT / "deploy")
    (overlay := tmp_path / "overlay").mkdir()
    (overlay / "kustomization.yaml").write_text(f"resources: [../deploy/knative]\n{shown}")
    manifests = render(overlay)
    assert wanted_signals(only(manifests, "ConfigMap")["data"]) == {Signal.METRICS, Signal.TRACES}
    assert container(manifests)["env"][-1]["name"] == "OTEL_EXPORTER_OTLP_HEADERS"
