"""Plays the pod network, DNS and kube-proxy. A Unix socket leads to each Service from outside."""

import asyncio
import random
import subprocess
import threading
from contextlib import suppress
from functools import partial
from itertools import count

from usher_cli.sandbox.process import LOOPBACK
from usher_core.model.manifest import digest
from usher_core.model.resources import Resource

SERVICES = Resource("", "v1", "Service", "services")
ENDPOINTS = Resource("", "v1", "Endpoints", "endpoints")
API_SOCKET, API_ADDRESS = "api.sock", "10.0.0.1"
SECRETS = "/run/secrets/kubernetes.io/serviceaccount"
GATEWAY = ("knative-serving", "gateway")

_BRIDGE = "10.244.0.1"
_BACKLOG = 4096


def socket_of(directory, service, port):
    """Return the Unix socket of a Service, which is given by its namespace and name."""
    return str(directory / digest([*service, port]))


def host_of(service):
    return "{1}.{0}.svc.cluster.local".format(*service)


def run(script):
    subprocess.run(["sh", "-ec", script], check=True)


class Network:
    def __init__(self, directory, api_port, stored):
        self.directory, self.stored = directory, stored
        self.handlers = {}
        """The Services that this process answers itself."""
        self._hosts, self._served, self._services, self._numbers = directory / "hosts", set(), None, count(2)
        self._hosts.touch()
        (directory / "resolv.conf").write_text(f"nameserver {LOOPBACK}\n")
        run(f"""
            ip link set lo up; ip route add local 10.0.0.0/24 dev lo
            ip link add pods type bridge; ip address add {_BRIDGE}/16 dev pods; ip link set pods up
            mount --bind {self._hosts} /etc/hosts; mount --bind {directory}/resolv.conf /etc/resolv.conf
            mount -t tmpfs none /run; mkdir -p {SECRETS}
        """)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        for address in ((LOOPBACK, api_port), (API_ADDRESS, 443)):
            self._listen(asyncio.start_server(self._to_api_server, *address))

    def add_pod(self):
        """Return the name of a new network namespace, and its address."""
        number = next(self._numbers)
        name, address = f"pod{number}", "10.244.{}.{}".format(*divmod(number, 256))
        run(f"""
            ip netns add {name}
            ip link add name {name} master pods up type veth peer name eth0 netns {name}
            nsenter --net=/run/netns/{name} sh -ec 'ip link set lo up; ip link set eth0 up
                ip address add {address}/16 dev eth0; ip route add default via {_BRIDGE}'
        """)
        return name, address

    def reconcile(self):
        if (services := self.stored[SERVICES.kind]) is self._services:
            return
        self._services = services
        addresses = {host_of(key): each["spec"].get("clusterIP") for key, each in services.items()}
        lines = [f"{LOOPBACK} localhost\n"]
        for key, service in services.items():
            spec, host = service["spec"], host_of(key)
            if address := addresses[host] or addresses.get(spec.get("externalName")):
                lines.append(f"{address} {host} {host.removesuffix('.cluster.local')}\n")
            for port in spec["ports"] if addresses[host] not in (None, "None", API_ADDRESS) else ():
                self._serve(key, address, port)
        # The file is written in place, since it is mounted.
        with self._hosts.open("r+") as hosts:
            hosts.write("".join(lines))
            hosts.truncate()

    def endpoint(self, service, port_name):
        """Return the address and port of one of the Service's ready pods, or None."""
        subsets = self.stored[ENDPOINTS.kind].get(service, {}).get("subsets", ())
        found = [
            (address["ip"], port["port"])
            for subset in subsets
            for address in subset.get("addresses", ())
            for port in subset["ports"]
            if port.get("name") == port_name
        ]
        return random.choice(found) if found else None

    def _serve(self, service, address, port):
        if (service, address, port["port"]) in self._served:
            return
        self._served.add((service, address, port["port"]))
        handle = self.handlers.get(service) or partial(self._to_pod, service, port.get("name"))
        self._listen(asyncio.start_server(handle, address, port["port"], backlog=_BACKLOG))
        self._listen(asyncio.start_unix_server(handle, socket_of(self.directory, service, port["port"])))

    def _listen(self, server):
        asyncio.run_coroutine_threadsafe(server, self._loop).result()

    async def _to_api_server(self, *client):
        await carry(client, asyncio.open_unix_connection(self.directory / API_SOCKET))

    async def _to_pod(self, service, port_name, *client):
        if endpoint := self.endpoint(service, port_name):
            await carry(client, asyncio.open_connection(*endpoint))
        client[1].close()


async def carry(client, connecting, first=b""):
    """Copy bytes both ways between the client and a new connection, until either side closes."""

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(1 << 16):
                writer.write(data)
                await writer.drain()
        writer.close()

    try:
        server = await connecting
    except OSError:
        client[1].close()
        return
    server[1].write(first)
    await asyncio.gather(copy(client[0], server[1]), copy(server[0], client[1]))
