"""Detects objects that a later release of Usher has stored, and that this release would misread."""

from collections.abc import Iterator
from contextlib import suppress

from usher_cli.console.output import first_few
from usher_cli.installation.deployed import NAMESPACE
from usher_cli.installation.installed import Installed
from usher_core.client.cluster import Cluster
from usher_core.model.errors import NotFound
from usher_core.model.manifest import Manifest
from usher_core.model.names import FORMAT_LABEL, FORMAT_VERSION
from usher_core.model.resources import WORKLOADS, Ref
from usher_core.model.selector import USHERS_WORKLOADS
from usher_core.model.view import Metadata


def is_newer(manifest: Manifest) -> bool:
    return _version(manifest) > FORMAT_VERSION


def why_too_new(cluster: Cluster, installed: Installed, namespace: str = "") -> str:
    """Return a sentence naming the installed objects and Workloads of a later format version, or "".

    Jobs do not count, and nor do Roles in other namespaces, since a tenant can give those any label.
    """
    found = {ref: each for ref, each in installed.items() if ref.namespace in ("", NAMESPACE)}
    newer = {ref: each for ref, each in (*found.items(), *_workloads(cluster, namespace)) if is_newer(each)}
    if not newer:
        return ""
    latest = max(map(_version, newer.values()))
    return (
        f"A later release of Usher wrote {first_few(map(str, newer))} in format version {latest}, "
        f"and this one knows only versions up to {FORMAT_VERSION}."
    )


def _version(manifest: Manifest) -> int:
    return Metadata.model_validate(manifest["metadata"]).format_version


def _workloads(cluster: Cluster, namespace: str) -> Iterator[tuple[Ref, Manifest]]:
    selector = USHERS_WORKLOADS.has(FORMAT_LABEL).differs(FORMAT_LABEL, str(FORMAT_VERSION))
    with suppress(NotFound):
        for page in cluster.pages(WORKLOADS, namespace, selector, metadata_only=True):
            for each in page["items"] or ():
                yield Ref(WORKLOADS, each["metadata"]["namespace"], each["metadata"]["name"]), each
