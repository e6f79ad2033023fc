"""Spares a cold start, and each command, the imports that they do not need."""

import os
import sys
from importlib.util import find_spec, module_from_spec
from typing import Any


def defer_unused_imports() -> None:
    """Call this before pydantic or the Kubernetes client is imported. It saves about a tenth of a start."""
    # Usher uses no pydantic plugins, and the search for them would read every installed package's metadata.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # These packages would import the client's OAuth, WebSocket and dynamic parts, none of which Usher uses.
    for package in ("kubernetes", "kubernetes.config", "kubernetes.utils"):
        defer_package(package)


def defer_package(name: str) -> None:
    """Register the package without running its `__init__`, which runs when one of its names is first used.

    The package's modules can still be imported one by one. The standard LazyLoader would run `__init__` at
    the import of the first module.
    """
    spec = find_spec(name)
    if name in sys.modules or spec is None or (loader := spec.loader) is None:
        return
    package = sys.modules[name] = module_from_spec(spec)

    def load(attribute: str) -> Any:
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = load
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(sys.modules[parent], child, package)
