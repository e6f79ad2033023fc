"""One adapter for each kind of job."""

import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from usher_core.kinds.apache.application import ApacheApplication
from usher_core.kinds.apache.cluster import ApacheCluster
from usher_core.kinds.driver import DriverPod
from usher_core.kinds.kubeflow import KubeflowApplication
from usher_core.model.kind import Kind, PodKind

if TYPE_CHECKING:
    from usher_core.kinds.described import Description

BUILT_IN: tuple[Kind, ...] = (ApacheApplication(), ApacheCluster(), KubeflowApplication())
DRIVER_POD: PodKind = DriverPod()


def queued_kinds() -> tuple[Kind, ...]:
    """Return the installed kinds and the driver pod, which has no component. May raise InvalidSettings."""
    return (*installed_kinds(), DRIVER_POD)


def installed_kinds() -> tuple[Kind, ...]:
    """Return the built-in kinds and those described in `USHER_KINDS_DIR`. May raise InvalidSettings."""
    folder = os.environ.get("USHER_KINDS_DIR", "").strip()
    return (*BUILT_IN, *_described_in(folder)) if folder else BUILT_IN


def description_of(kind: Kind) -> "Description | None":
    """Return a described kind's description, or None for a built-in kind."""
    # An isinstance() would have to import the class, and with it CEL.
    return getattr(kind, "description", None)


@cache
def _described_in(folder: str) -> tuple[Kind, ...]:
    # The shipped Service always names a folder. With no ConfigMap, it has only the kubelet's hidden entries.
    if Path(folder).is_dir() and all(entry.name.startswith(".") for entry in Path(folder).iterdir()):
        return ()
    # Imported here, so that an installation that describes no kind does not load CEL at each cold start.
    from usher_core.kinds.described import load_folder

    return tuple(load_folder(Path(folder), BUILT_IN))
