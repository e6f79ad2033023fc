import socket

import pytest

from usher_cli.sandbox.identities import write_kubeconfig
from usher_core.client.cluster import Cluster
from usher_core.model.errors import NotConfigured, Unavailable
from usher_core.model.resources import NAMESPACES, Ref

DEFAULT = Ref(NAMESPACES, "", "default")


def test_a_server_that_never_answers_times_out(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = {"server": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        cluster = Cluster.from_kubeconfig(write_kubeconfig(tmp_path / "config", server, {}), timeout=0.05)
        with pytest.raises(Unavailable, match="timed out"):
            cluster.get(DEFAULT)


def test_loopback_is_never_reached_through_a_proxy(sandbox, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{silent.getsockname()[1]}")
        assert Cluster.from_kubeconfig(sandbox.kubeconfig, timeout=5).get(DEFAULT)["kind"] == "Namespace"


@pytest.mark.parametrize("text", [None, "{not yaml"], ids=["missing", "broken"])
def test_an_unusable_kubeconfig_is_named(tmp_path, text):
    if text:
        (tmp_path / "mine").write_text(text)
    with pytest.raises(NotConfigured, match="mine"):
        Cluster.from_kubeconfig(tmp_path / "mine")
