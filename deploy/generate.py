"""Writes the Helm chart and the generated kustomize files, with the code behind `usher install`."""

import json
from pathlib import Path

import yaml

from deploy import chart
from usher_cli.commands.kind import component
from usher_cli.console.output import documents
from usher_cli.installation import pod_policies
from usher_cli.installation.deployed import VERSION_LABEL
from usher_core import __version__

COMPONENTS = Path(__file__).parent / "knative" / "components"
CHART = Path(__file__).parent / "helm" / "usher"
SCHEMA = CHART / "values.schema.json"
HEADER = (
    "# Do not edit. `make generate` writes this from deploy/knative and the code behind `usher install`.\n"
)

_CHART = {
    "apiVersion": "v2",
    "name": "usher",
    "description": "Serverless functions that queue Spark applications through Kueue",
    "version": __version__,
    "appVersion": __version__,
    "kubeVersion": ">=1.30.0-0",
}
_LABEL = {
    "apiVersion": "builtin",
    "kind": "LabelTransformer",
    "metadata": {"name": "version"},
    "labels": {VERSION_LABEL: __version__},
    "fieldSpecs": [{"path": "metadata/labels", "create": True}],
}


def generated() -> dict[Path, str]:
    files, patches = {}, {}
    for name, kinds in component.built_in_components().items():
        for file, manifests in component.parts(name, kinds).items():
            files[COMPONENTS / name / file] = manifests
        for folder, manifests in component.mutating_parts(name, kinds, "v1beta1").items():
            files[COMPONENTS / folder / name / "policy.yaml"] = manifests
        for policy, entries in pod_policies.additions(kinds).items():
            patch = pod_policies.json_patch(policy, entries)
            patches[COMPONENTS / name / f"{policy}.patch.yaml"] = yaml.safe_dump(patch, sort_keys=False)
    texts = {path: documents(manifests) for path, manifests in files.items()} | patches
    texts |= {CHART / "templates" / name: text for name, text in chart.templates().items()}
    texts |= {
        CHART / "Chart.yaml": documents([_CHART]),
        COMPONENTS.parent / "base/version.yaml": documents([_LABEL]),
    }
    # Only the settings are generated in the schema, and JSON has no comment for the header.
    schema = json.dumps(chart.with_settings(json.loads(SCHEMA.read_text())), indent=2)
    return {path: HEADER + text for path, text in texts.items()} | {SCHEMA: f"{schema}\n"}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
