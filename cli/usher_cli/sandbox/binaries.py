"""Finds etcd and the programs of Kubernetes, or installs them from conda-forge."""

import asyncio
import fcntl
import os
import platform
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from usher_cli.sandbox.process import SandboxError

KUBERNETES_VERSION = "1.34"

_PROGRAMS = ("etcd", "kube-apiserver", "kubectl")
_CONTROLLER_MANAGER = "kube-controller-manager"
_PACKAGES = (
    "etcd 3.4.*",
    f"kubernetes-server {KUBERNETES_VERSION}.*",
    f"kubernetes-client {KUBERNETES_VERSION}.*",
)
_HOW_TO_GET_THEM = (
    "To supply etcd, kube-apiserver and kubectl yourself, put all three on PATH, or run:\n"
    "  go install sigs.k8s.io/controller-runtime/tools/setup-envtest@latest\n"
    f'  export KUBEBUILDER_ASSETS="$(setup-envtest use {KUBERNETES_VERSION}.x -p path)"'
)


@dataclass(frozen=True)
class Binaries:
    etcd: Path
    kube_apiserver: Path
    kubectl: Path


def find_binaries(progress: Callable[[str], None]) -> Binaries:
    """Return etcd, kube-apiserver and kubectl, all from one source so that their versions match."""
    if assets := os.environ.get("KUBEBUILDER_ASSETS"):
        return _all_in(assets, "KUBEBUILDER_ASSETS")
    if all(map(shutil.which, _PROGRAMS)):
        return _all_in(os.environ.get("PATH", os.defpath), "PATH")
    return _all_in(str(_cache_with(_PROGRAMS, progress)), "The cache")


def find_controller_manager(binaries: Binaries, progress: Callable[[str], None]) -> Path:
    """Return the kube-controller-manager beside kube-apiserver, or else the cache's. envtest has none."""
    if beside := shutil.which(_CONTROLLER_MANAGER, path=binaries.kube_apiserver.parent):
        return Path(beside)
    try:
        return _cache_with([_CONTROLLER_MANAGER], progress).absolute() / _CONTROLLER_MANAGER
    except SandboxError as fault:
        raise SandboxError(f"Put {_CONTROLLER_MANAGER} beside {binaries.kube_apiserver}. {fault}") from fault


def _cache_with(programs: Sequence[str], progress: Callable[[str], None]) -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    target = cache / "usher" / f"kubernetes-{KUBERNETES_VERSION}"
    if not _has(target, programs):
        _install(target, programs, progress)
    return target


def _all_in(search_path: str, source: str) -> Binaries:
    found = {program: shutil.which(program, path=search_path) for program in _PROGRAMS}
    if missing := [program for program, path in found.items() if not path]:
        raise SandboxError(
            f"{source} ({search_path}) has no executable {', '.join(missing)}. {_HOW_TO_GET_THEM}"
        )
    return Binaries(*(Path(path).absolute() for path in found.values() if path))


def _has(target: Path, programs: Sequence[str]) -> bool:
    return all((target / program).exists() for program in programs)


def _install(target: Path, programs: Sequence[str], progress: Callable[[str], None]) -> None:
    system = f"{platform.system()} {platform.machine()}"
    if system != "Linux x86_64":
        raise SandboxError(f"The sandbox installs itself on Linux x86_64, not {system}. {_HOW_TO_GET_THEM}")
    progress(f"Installing Kubernetes {KUBERNETES_VERSION} from conda-forge into {target} (first run only)")
    try:
        target.mkdir(parents=True, exist_ok=True)
        with (target / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Another process may have done the work while this one waited for the lock.
            if not _has(target, programs):
                _install_under_lock(target, progress)
    except Exception as fault:  # rattler's errors share no narrower base.
        raise SandboxError(
            f"Cannot install Kubernetes from conda-forge into {target}: {fault}\n{_HOW_TO_GET_THEM}"
        ) from fault


def _install_under_lock(target: Path, progress: Callable[[str], None]) -> None:
    """Download the programs and rename each into `target`, so that an interruption leaves no half file."""
    staging = target / "staging"
    shutil.rmtree(staging, ignore_errors=True)
    try:
        asyncio.run(_download(staging, progress))
        for program in (*_PROGRAMS, _CONTROLLER_MANAGER):
            (staging / "prefix" / "bin" / program).replace(target / program)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


async def _download(staging: Path, progress: Callable[[str], None]) -> None:
    # rattler is imported here, since it is slow to import and needed only once per machine.
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        _PACKAGES,
        gateway=rattler.Gateway(cache_dir=staging / "index"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    megabytes = sum(record.size or 0 for record in records) / 1e6
    progress(f"Downloading {len(records)} packages, {megabytes:.0f} MB")
    # rattler draws its bars on stderr, and only on a terminal.
    await rattler.install(records, staging / "prefix", cache_dir=staging / "packages", show_progress=True)
