"""Issues tokens with which the API server authenticates any user name and groups.

Impersonation would leave the administrator as the audited user, and a token file is read only at
start. So the API server looks up each token at a small webhook in this process.
"""

import json
import secrets
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import yaml

from usher_cli.sandbox.process import LOOPBACK
from usher_core.model.manifest import Manifest

_NAME = "usher-sandbox"


class Identities:
    def __init__(self) -> None:
        self._users: dict[str, Manifest] = {}

    def issue_token(self, user: str, groups: Sequence[str] = ()) -> str:
        token = secrets.token_hex()
        self._users[token] = {"username": user, "groups": [*_implied_groups(user), *groups]}
        return token

    def answer(self, review: Manifest) -> Manifest:
        user = self._users.get(review["spec"]["token"])
        return {**review, "status": {"authenticated": user is not None, "user": user or {}}}

    @contextmanager
    def webhook(self) -> Iterator[str]:
        """Answer TokenReviews for the length of a `with` block, and yield the webhook's URL."""
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(answer(review)).encode())

            def log_message(self, *_: object) -> None:
                """Log nothing, so that requests stay off stderr."""

        with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
            try:
                yield f"http://{LOOPBACK}:{server.server_port}"
            finally:
                server.shutdown()


def write_kubeconfig(path: Path, cluster: Manifest, user: Manifest) -> Path:
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": _NAME, "cluster": cluster}],
        "users": [{"name": _NAME, "user": user}],
        "contexts": [{"name": _NAME, "context": {"cluster": _NAME, "user": _NAME}}],
        "current-context": _NAME,
    }
    path.touch(mode=0o600)
    path.write_text(yaml.safe_dump(kubeconfig))
    return path


def _implied_groups(user: str) -> list[str]:
    match user.split(":"):
        case ["system", "serviceaccount", namespace, _]:
            return ["system:serviceaccounts", f"system:serviceaccounts:{namespace}"]
        case _:
            return []
