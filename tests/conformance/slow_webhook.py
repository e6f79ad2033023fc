"""Someone else's slow admission webhook, which keeps Kueue's reservation of quota in flight."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from usher_cli.sandbox.control_plane import serving_certificate
from usher_cli.sandbox.process import LOOPBACK
from usher_core.model.resources import WORKLOADS, Resource

_CONFIGURATIONS = Resource(
    "admissionregistration.k8s.io",
    "v1",
    "ValidatingWebhookConfiguration",
    "validatingwebhookconfigurations",
    namespaced=False,
)
_LONGEST_SECONDS = 30


@dataclass
class Gate:
    reached: threading.Event = field(default_factory=threading.Event)
    opened: threading.Event = field(default_factory=threading.Event)

    def close(self):
        self.opened.clear()
        self.reached.clear()


@contextmanager
def delayed_reservations(ns):
    gate = Gate()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            gate.reached.set()
            gate.opened.wait(_LONGEST_SECONDS)
            response = {"uid": review.pop("request")["uid"], "allowed": True}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review | {"response": response}).encode())

        def log_message(self, *_):
            pass

    # The sandbox's own certificate is good for loopback.
    certificate = serving_certificate(ns.sandbox.directory)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, certificate.with_suffix(".key"))
    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            _register(ns, f"https://{LOOPBACK}:{server.server_port}", certificate)
            yield gate
        finally:
            gate.opened.set()
            server.shutdown()


def _register(ns, url, certificate):
    rule = {"apiGroups": [WORKLOADS.group], "apiVersions": [WORKLOADS.version], "operations": ["UPDATE"]}
    reserves = "object.?status.?admission.hasValue() && !oldObject.?status.?admission.hasValue()"
    webhook = {
        "name": "slow.example.com",
        "clientConfig": {"url": url, "caBundle": base64.b64encode(certificate.read_bytes()).decode()},
        "rules": [rule | {"resources": ["workloads/status"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
        "matchConditions": [{"name": "reserves-quota", "expression": reserves}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": _LONGEST_SECONDS,
    }
    ns.create(_CONFIGURATIONS, ns.name, webhooks=[webhook])
