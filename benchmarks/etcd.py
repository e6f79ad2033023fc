"""Puts objects straight into a sandbox's etcd. Through the API server, 200,000 would take half an hour."""

import http.client
import json
import socket
from base64 import b64encode
from collections.abc import Iterable
from contextlib import closing
from itertools import islice

from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.control_plane import ETCD_SOCKET
from usher_cli.sandbox.process import poll
from usher_core.model.errors import NotFound
from usher_core.model.manifest import Manifest, with_value
from usher_core.model.resources import Resource

_PUTS_IN_A_TRANSACTION = 100
# A watch cache that falls far behind lists everything again.
_TRANSACTIONS_AHEAD = 20


def store(sandbox: Sandbox, resource: Resource, manifests: Iterable[Manifest]) -> None:
    """Store pods, or custom resources in their stored version. Return once the API server has them all."""
    rest = iter(manifests)
    with closing(http.client.HTTPConnection("etcd")) as etcd:
        etcd.sock = socket.socket(socket.AF_UNIX)
        etcd.sock.connect(str(sandbox.directory / ETCD_SOCKET))
        while batch := list(islice(rest, _PUTS_IN_A_TRANSACTION * _TRANSACTIONS_AHEAD)):
            for start in range(0, len(batch), _PUTS_IN_A_TRANSACTION):
                puts = [_put(resource, each) for each in batch[start : start + _PUTS_IN_A_TRANSACTION]]
                etcd.request("POST", "/v3/kv/txn", json.dumps({"success": puts}))
                response = etcd.getresponse()
                text = response.read()
                if response.status != 200:
                    raise RuntimeError(f"etcd refused: {text!r}")
            if not poll(lambda: _is_cached(sandbox, resource, batch[-1]["metadata"]), 120):
                raise RuntimeError("The API server's cache does not follow etcd.")


def _put(resource: Resource, manifest: Manifest) -> Manifest:
    metadata = manifest["metadata"]
    parts = (resource.group, resource.plural, metadata["namespace"], metadata["name"])
    key = "/".join(["/registry", *filter(None, parts)])
    value = json.dumps(with_value(manifest, ("metadata", "resourceVersion"), None))
    return {
        "requestPut": {"key": b64encode(key.encode()).decode(), "value": b64encode(value.encode()).decode()}
    }


def _is_cached(sandbox: Sandbox, resource: Resource, metadata: Manifest) -> bool:
    namespace, name = metadata["namespace"], metadata["name"]
    root = "apis" if resource.group else "api"
    path = f"/{root}/{resource.api_version}/namespaces/{namespace}/{resource.plural}/{name}"
    try:
        return bool(sandbox.cluster.request("GET", path, {"resourceVersion": "0"}))
    except NotFound:
        return False
