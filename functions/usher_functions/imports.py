"""Spares a cold start, and each command, the imports that they do not need."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec, module_from_spec
from typing import Any


@contextmanager
def fast_imports() -> Iterator[None]:
    """Wrap the first import of pydantic and of the Kubernetes client. It saves about a fifth of a start."""
    # Usher uses no pydantic plugins, and the search for them would read every installed package's metadata.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # These packages would import the client's OAuth, WebSocket and dynamic parts, none of which Usher uses.
    for package in ("kubernetes", "kubernetes.config", "kubernetes.utils"):
        defer_package(package)
    # What an import creates lives as long as the process, so the garbage collector need never look at it.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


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
