"""Where the programs come from. A stand-in plays conda-forge."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from usher_cli.sandbox import SandboxError, binaries

ALL = ("etcd", "kube-apiserver", "kubectl")
MANAGER = "kube-controller-manager"


def programs(directory, names=ALL):
    directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        (directory / name).touch(mode=0o755)
    return directory


def source():
    """The one folder that holds all the programs found."""
    (directory,) = {path.parent for path in vars(binaries.find_binaries(print)).values()}
    return directory


@pytest.fixture(autouse=True)
def downloads(tmp_path, monkeypatch):
    made = []

    async def download(staging, progress):
        made.append(staging)
        (staging / "prefix" / "bin").mkdir(parents=True)
        await asyncio.sleep(0.05)
        programs(staging / "prefix" / "bin", [*ALL, MANAGER])

    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "path"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("platform.system", lambda: "Linux")
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setattr(binaries, "_download", download)
    return made


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "usher" / f"kubernetes-{binaries.KUBERNETES_VERSION}"


def test_kubebuilder_assets_comes_before_path(tmp_path, monkeypatch):
    on_path = programs(tmp_path / "path")
    assert source() == on_path
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(programs(tmp_path / "assets")))
    assert source() == tmp_path / "assets"


def test_incomplete_assets_are_an_error_rather_than_a_download(tmp_path, monkeypatch):
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(programs(tmp_path / "assets", ["etcd", "kubectl"])))
    with pytest.raises(SandboxError, match=r"KUBEBUILDER_ASSETS .* has no executable kube-apiserver\."):
        source()


def test_a_lone_kubectl_on_path_is_not_mixed_in(tmp_path, cache):
    programs(tmp_path / "path", ["kubectl"])
    assert source() == cache


def test_simultaneous_first_runs_download_once(downloads, cache):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: source(), range(4))) == [cache] * 4
    assert len(downloads) == 1


def test_an_interrupted_install_is_done_again(cache):
    programs(cache, ["etcd"])
    programs(cache / "staging" / "prefix" / "bin", ["kube-apiserver"])
    assert source() == cache
    assert {path.name for path in cache.iterdir()} == {*ALL, MANAGER, "lock"}


def test_the_controller_manager_comes_from_beside_the_api_server(tmp_path, downloads):
    on_path = programs(tmp_path / "path", [*ALL, MANAGER])
    assert binaries.find_controller_manager(binaries.find_binaries(print), print) == on_path / MANAGER
    assert not downloads


@pytest.mark.parametrize("folder", ["path", f"usher/kubernetes-{binaries.KUBERNETES_VERSION}"])
def test_a_missing_controller_manager_is_installed_only_when_wanted(tmp_path, downloads, cache, folder):
    programs(tmp_path / folder)
    found = binaries.find_binaries(print)
    assert not downloads
    assert binaries.find_controller_manager(found, print) == cache / MANAGER
    assert (cache / MANAGER).exists()


def test_a_failed_download_gives_the_cause_and_another_way(monkeypatch):
    async def offline(staging, progress):
        raise RuntimeError("no route to host")

    monkeypatch.setattr(binaries, "_download", offline)
    with pytest.raises(SandboxError, match=r"(?s)no route to host.*setup-envtest"):
        source()


def test_other_platforms_are_told_how_to_get_the_programs(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    with pytest.raises(SandboxError, match=r"(?s)not Darwin x86_64.*KUBEBUILDER_ASSETS"):
        source()
