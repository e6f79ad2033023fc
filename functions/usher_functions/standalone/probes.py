"""Answers the kubelet's probes. This is all that the pod serves to the cluster."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from usher_functions.standalone.health import Health

PORT = 8081
LIVENESS = "/healthz"
READINESS = "/readyz"


@contextmanager
def serving_probes(address: str, health: Callable[[], Health]) -> Iterator[None]:
    class Handler(BaseHTTPRequestHandler):
        # A caller that sends nothing does not keep its thread.
        timeout = 5

        def do_GET(self) -> None:
            if self.path not in (LIVENESS, READINESS):
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            causes = health().why_not_alive if self.path == LIVENESS else health().why_not_ready
            self.send_response(HTTPStatus.SERVICE_UNAVAILABLE if causes else HTTPStatus.OK)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write("".join(f"{line}\n" for line in causes or ["ok"]).encode())

        def log_message(self, *_: object) -> None:
            pass

    class Server(ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        allow_reuse_address = daemon_threads = True

    with Server((address, PORT), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
