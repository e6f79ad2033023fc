"""Usher as `usher install` leaves it, under the real Knative Eventing and Serving and a real Kueue."""

import http.client
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tests.conformance.history import History
from tests.conformance.installation import kueue_sandbox
from tests.conformance.knative.node.kubelet import USHERS_IMAGE
from tests.conformance.knative.node.network import GATEWAY, host_of, socket_of
from tests.conformance.knative.programs import EVENTING, Programs
from tests.harness.tokens import token_for
from usher_cli.commands.doctor.liveness import why_not_ready
from usher_cli.installation.deployed import NAME, NAMESPACE, SERVICES, why_not_rolled_out
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.functions import is_log_entry
from usher_cli.sandbox.process import log_tail, poll
from usher_core.fair_sharing.names import DEPLOYMENTS
from usher_core.model.errors import ClusterError
from usher_core.model.manifest import dig
from usher_core.model.resources import PODS, Ref, Resource
from usher_functions.events import CONTINUE, PING
from usher_functions.source_tokens import API_SERVER_SOURCES, ATTRIBUTE, PING_SOURCES, token_of
from usher_functions.standalone.events import ping_event
from usher_functions.standalone.source import Source

BROKERS = Resource("eventing.knative.dev", "v1", "Broker", "brokers")
TRIGGERS = Resource("eventing.knative.dev", "v1", "Trigger", "triggers")
SWEEP = Ref(PING_SOURCES, NAMESPACE, "sweep")
SERVICE = Ref(SERVICES, NAMESPACE, NAME)
FUNCTIONS, INGRESS = (NAMESPACE, NAME), (EVENTING, "broker-ingress")
DISPATCHER, FILTER = "imc-dispatcher", "mt-broker-filter"

PATIENCE_SECONDS = 300
_PAUSE_SECONDS = 0.2
_LEAP_DAYS = "0 0 29 2 *"
_STRUCTURED = {"Content-Type": "application/cloudevents+json"}


@dataclass
class Installation:
    sandbox: Sandbox
    directory: Path
    """The node's folder, which has each pod's logs."""
    processes: list
    history: History = field(default_factory=History)
    complaints: list = field(default_factory=list)
    """Of the watches behind the history."""
    _log: list = field(default_factory=list)
    _read: dict = field(default_factory=dict)

    def until(self, happened):
        def checked():
            for part in (self.sandbox, *self.processes):
                part.check()
            return happened() or time.sleep(_PAUSE_SECONDS)

        assert poll(checked, PATIENCE_SECONDS), f"Not ready: {self._not_ready()}\nHandled: {self.log()[-5:]}"

    def pods(self, prefix, namespace=""):
        """Return the pods that are ready and are not being deleted, by the start of their names."""
        listed = self.sandbox.cluster.list(PODS, namespace)
        return [pod for pod in listed if pod["metadata"]["name"].startswith(prefix) and _is_ready(pod)]

    def replicas(self):
        return self.pods(f"{NAME}-0", NAMESPACE)

    def pid_of(self, prefix):
        """Return the process of a ready pod of Eventing's, or None."""
        statuses = (pod["status"]["containerStatuses"][0] for pod in self.pods(prefix, EVENTING))
        return next((int(each["containerID"].removeprefix("process://")) for each in statuses), None)

    def started(self):
        """Return the name of each pod that the node has ever run."""
        return {folder.name for folder in self.directory.glob("pods/*")}

    def _not_ready(self):
        names = self.started() - {pod["metadata"]["name"] for pod in self.pods("")}
        return {
            name: [log_tail(log)[-500:] for log in self.directory.glob(f"pods/{name}/*.log")]
            for name in names
        }

    def usher(self, *arguments):
        command = [sys.executable, "-c", "from usher_cli.main import usher; usher()", *arguments]
        variables = {"KUBECONFIG": str(self.sandbox.kubeconfig), "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    def install(self, *flags, tag="test"):
        """Then stops the PingSource's clock, so that a scenario has to get through on events alone."""
        result = self.usher("install", f"--image={USHERS_IMAGE}:{tag}", *flags)
        print(result.stderr, result.stdout)
        assert result.returncode == 0
        self._schedule_sweeps(_LEAP_DAYS)
        self.until(self.is_rolled_out)

    def scale(self, least, most, concurrency=None):
        """Tune the Service as an administrator would, and wait until its new revision has all the traffic."""
        bounds = {
            "autoscaling.knative.dev/min-scale": str(least),
            "autoscaling.knative.dev/max-scale": str(most),
        }
        template = {"metadata": {"annotations": bounds}}
        if concurrency:
            (container,) = self.sandbox.cluster.get(SERVICE)["spec"]["template"]["spec"]["containers"]
            env = [each for each in container["env"] if each["name"] != "THREADS"]
            container["env"] = [*env, {"name": "THREADS", "value": str(concurrency)}]
            template["spec"] = {"containerConcurrency": concurrency, "containers": [container]}
        self.sandbox.cluster.patch(SERVICE, {"spec": {"template": template}}, None)
        self.until(lambda: not why_not_ready(self.sandbox.cluster.get(SERVICE)))

    def until_the_ping_source_fires(self):
        mark = len(self.log())
        self._schedule_sweeps("*/5 * * * * *")
        self.until(lambda: "done" in self._sweeps_since(mark))
        self._schedule_sweeps(_LEAP_DAYS)

    def _sweeps_since(self, mark):
        return [entry["outcome"] for entry in self.log()[mark:] if entry["event_type"] in (PING, CONTINUE)]

    def _schedule_sweeps(self, schedule):
        self.sandbox.cluster.patch(SWEEP, {"spec": {"schedule": schedule}}, None)

    def is_rolled_out(self):
        """Whether every pod is ready, and is of its Deployment's latest template."""
        deployments = self.sandbox.cluster.list(DEPLOYMENTS)
        return not any(why_not_rolled_out(each) for each in deployments if each["spec"]["replicas"])

    def sources_know_of(self, namespace):
        sources = self.sandbox.cluster.list(API_SERVER_SOURCES, NAMESPACE)
        return all(namespace in (dig(source, "status", "namespaces") or ()) for source in sources)

    def log(self):
        """Return what the functions have logged about events, each entry with its pod's name."""
        for path in self.directory.glob(f"pods/*/{NAME}.log"):
            with path.open("rb") as file:
                file.seek(self._read.get(path, 0))
                *lines, rest = file.read().split(b"\n")
                self._read[path] = file.tell() - len(rest)
            entries = (json.loads(line) for line in lines if is_log_entry(line.decode()))
            self._log += (entry | {"pod": path.parent.name} for entry in entries if "outcome" in entry)
        return self._log

    def post(self, service, path, event, token=None):
        """Post an event to a Service as any pod could, and return the HTTP status."""
        headers = _STRUCTURED | ({"Authorization": f"Bearer {token}"} if token else {})
        with closing(http.client.HTTPConnection(host_of(service))) as client:
            client.sock = socket.socket(socket.AF_UNIX)
            client.sock.settimeout(PATIENCE_SECONDS)
            client.sock.connect(socket_of(self.directory, GATEWAY if service == FUNCTIONS else service, 80))
            client.request("POST", path, json.dumps(event), headers)
            return client.getresponse().status

    def publish(self, event, token=None):
        return self.post(INGRESS, f"/{NAMESPACE}/{NAME}", event, token)

    def broker_audience(self):
        return dig(self.sandbox.cluster.get(Ref(BROKERS, NAMESPACE, NAME)), "status", "address", "audience")

    def sweep(self):
        """Pings the Broker as the PingSource would, and returns the outcome of each request of the sweep."""
        source = self.sandbox.cluster.get(SWEEP)
        account = dig(source, "status", "auth", "serviceAccountName")
        token = account and token_for(self.sandbox, NAMESPACE, account, self.broker_audience())
        mark = len(self.log())
        assert self.publish(ping_event() | {ATTRIBUTE: token_of(source)}, token) == 202
        self.until(lambda: "done" in self._sweeps_since(mark))
        # Delivery is at least once, so a second sweep may follow.
        outcomes = self._sweeps_since(mark)
        return outcomes[: outcomes.index("done") + 1]


@contextmanager
def knative_cluster(*, observed=True):
    """Usher is not installed yet. Unless it is `observed`, there is no audit log and no history."""
    programs = Programs()
    with ExitStack() as cleanup:
        sandbox = cleanup.enter_context(kueue_sandbox(audit=observed))
        cluster = Installation(sandbox, *cleanup.enter_context(programs.running(sandbox)))
        if observed:
            watches = Source(sandbox.cluster, cluster.history.record, cluster.complaints.append)
            cleanup.callback(watches.stop)
            watches.start(cluster.history.subscriptions())
        cluster.until(lambda: cluster.is_rolled_out() and _webhooks_answer(sandbox.cluster))
        yield cluster


def _is_ready(pod):
    statuses = dig(pod, "status", "containerStatuses") or [{}]
    return statuses[0].get("ready") and "deletionTimestamp" not in pod["metadata"]


def _webhooks_answer(cluster):
    """Each project's webhook annotates what is created."""
    containers = {"template": {"spec": {"containers": [{"image": USHERS_IMAGE}]}}}
    try:
        for resource, spec in ((BROKERS, {}), (SERVICES, containers)):
            metadata = {"namespace": "default", "name": "probe"}
            probe = {
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "metadata": metadata,
                "spec": spec,
            }
            if not dig(cluster.create(resource, probe, dry_run=True), "metadata", "annotations"):
                return False
    except ClusterError:
        return False
    return True
