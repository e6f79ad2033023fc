"""Plays Serving's networking layer, such as Kourier: it routes each request as its Ingress says."""

import asyncio
import random
import re
from contextlib import suppress

from tests.conformance.knative.node.network import GATEWAY, carry, host_of
from usher_core.model.errors import Conflict, NotFound
from usher_core.model.manifest import dig, timestamp, utc_now
from usher_core.model.resources import Ref, Resource

INGRESSES = Resource("networking.internal.knative.dev", "v1alpha1", "Ingress", "ingresses")

_HOST = re.compile(rb"\r\nhost: *([^\r:]+)", re.IGNORECASE)
_UNAVAILABLE = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


class Gateway:
    def __init__(self, cluster, network):
        self._cluster, self._network = cluster, network
        network.handlers[GATEWAY] = self._handle

    def reconcile(self):
        for key, ingress in self._network.stored[INGRESSES.kind].items():
            if dig(ingress, "status", "observedGeneration") == (
                generation := ingress["metadata"]["generation"]
            ):
                continue
            balancer, now = {"ingress": [{"domainInternal": host_of(GATEWAY)}]}, timestamp(utc_now())
            status = {
                "observedGeneration": generation,
                "conditions": [
                    {"type": type_, "status": "True", "lastTransitionTime": now}
                    for type_ in ("LoadBalancerReady", "NetworkConfigured", "Ready")
                ],
                "privateLoadBalancer": balancer,
                "publicLoadBalancer": balancer,
            }
            with suppress(Conflict, NotFound):
                self._cluster.patch(Ref(INGRESSES, *key), {"status": status}, None, "status")

    async def _handle(self, reader, writer):
        """Carry one request. Its connection then closes, so that the next request is routed afresh."""
        try:
            head = await reader.readuntil(b"\r\n\r\n")
        except (asyncio.IncompleteReadError, OSError):
            writer.close()
            return
        split = self._split(_HOST.search(head)[1].decode())
        endpoint = split and self._network.endpoint((split["serviceNamespace"], split["serviceName"]), "http")
        if not endpoint:
            writer.write(_UNAVAILABLE)
            writer.close()
            return
        headers = split["appendHeaders"] | {"Connection": "close"}
        added = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        await carry((reader, writer), asyncio.open_connection(*endpoint), head[:-2] + f"{added}\r\n".encode())

    def _split(self, host):
        rules = (
            rule for each in self._network.stored[INGRESSES.kind].values() for rule in each["spec"]["rules"]
        )
        splits = next((rule["http"]["paths"][-1]["splits"] for rule in rules if host in rule["hosts"]), None)
        return splits and random.choices(splits, [each.get("percent", 0) for each in splits])[0]
