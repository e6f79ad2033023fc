"""Writes the built-in kinds' components, with the code behind `usher kind manifests` and `usher install`."""

from pathlib import Path

import yaml

from usher_cli.commands.kind import component
from usher_cli.console.output import documents
from usher_cli.installation import pod_policies

COMPONENTS = Path(__file__).parent / "knative" / "components"
HEADER = (
    "# Do not edit. `python deploy/generate.py` writes this from policy/ and cli/usher_cli/commands/kind.\n"
)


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
    return {path: HEADER + text for path, text in texts.items()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
