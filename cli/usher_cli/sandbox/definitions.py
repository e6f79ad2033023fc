"""Loads the CustomResourceDefinitions that a sandbox starts with."""

from collections.abc import Sequence
from pathlib import Path

from usher_cli.console.manifests import Document, read_input
from usher_cli.sandbox.process import SandboxError
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.resources import CRDS

_BUILT_IN = Path(__file__).with_name("crds")


def load_crds(paths: Sequence[Path]) -> list[Manifest]:
    """Return the built-in CRDs and those in `paths`, files or folders. A later CRD replaces its namesake."""
    by_name = {crd["metadata"]["name"]: crd for path in (_BUILT_IN, *paths) for crd in _crds_in(path)}
    return list(by_name.values())


def _crds_in(path: Path) -> list[Manifest]:
    found = read_input([str(path)])
    # An operator's release has much beside its CRDs, and none of that is applied.
    if faults := [fault for fault in found.faults if fault.kind in ("", CRDS.kind)]:
        raise SandboxError(f"Cannot load the CRDs. {faults[0].message}")
    crds = [_for_sandbox(each) for each in found.documents if each.manifest.get("kind") == CRDS.kind]
    if not crds:
        raise SandboxError(
            f"{path} holds no {CRDS.kind}. Name a YAML or JSON file of CRDs, or the folder that they are in."
        )
    return crds


def _for_sandbox(document: Document) -> Manifest:
    """Return the CRD without what ties it to another cluster: its stored state and a conversion webhook."""
    crd = document.manifest
    if not isinstance(dig(crd, "metadata", "name"), str) or not isinstance(crd.get("spec"), dict):
        raise SandboxError(
            f"{document.origin} is a {CRDS.kind} without a metadata.name or a spec. Complete or remove it."
        )
    return {
        "apiVersion": crd.get("apiVersion") or "apiextensions.k8s.io/v1",
        "kind": CRDS.kind,
        "metadata": {key: crd["metadata"].get(key) for key in ("name", "labels", "annotations")},
        "spec": with_value(crd["spec"], ("conversion",), None),
    }
