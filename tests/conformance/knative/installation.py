"""Usher as `usher install` leaves it, under the real Knative Eventing and a real Kueue."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from tests.conformance.history import History
from tests.conformance.installation import kueue_sandbox, program
from tests.conformance.knative.eventing import eventing_manifests, run_eventing
from tests.conformance.knative.kubelet import DEPLOYMENTS, Kubelet
from tests.conformance.knative.network import INGRESS
from tests.conformance.knative.serving import Serving
from tests.harness.tokens import token_for
from usher_cli.installation.deployed import NAME, NAMESPACE
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.private_network import require_namespaces
from usher_cli.sandbox.process import poll
from usher_core.model.errors import ClusterError
from usher_core.model.manifest import dig
from usher_core.model.resources import Ref, Resource
from usher_functions.events import CONTINUE, PING
from usher_functions.source_tokens import API_SERVER_SOURCES, ATTRIBUTE, PING_SOURCES, token_of
from usher_functions.standalone.events import ping_event
from usher_functions.standalone.source import Source

BROKERS = Resource("eventing.knative.dev", "v1", "Broker", "brokers")
TRIGGERS = Resource("eventing.knative.dev", "v1", "Trigger", "triggers")
SWEEP = Ref(PING_SOURCES, NAMESPACE, "sweep")

PATIENCE_SECONDS = 300
_LEAP_DAYS = "0 0 29 2 *"
_STRUCTURED = {"Content-Type": "application/cloudevents+json"}


@dataclass
class Installation:
    sandbox: Sandbox
    kubelet: Kubelet
    serving: Serving
    history: History = field(default_factory=History)
    complaints: list = field(default_factory=list)
    """Of the watches behind the history."""
    _log: list = field(default_factory=list)

    def until(self, happened):
        def checked():
            for part in (self.sandbox, self.kubelet, self.serving):
                part.check()
            return happened()

        assert poll(checked, PATIENCE_SECONDS), (
            f"Not ready: {self.kubelet.logs()}\nHandled: {self.log()[-5:]}"
        )

    def usher(self, *arguments):
        command = [sys.executable, "-c", "from usher_cli.main import usher; usher()", *arguments]
        variables = {"KUBECONFIG": str(self.sandbox.kubeconfig), "PYTHONPATH": os.pathsep.join(sys.path)}
        return subprocess.run(command, env=variables, capture_output=True, text=True)

    def install(self, *flags):
        """Then stops the PingSource's clock, so that a scenario has to get through on events alone."""
        result = self.usher("install", "--image=dev.local/kueue-usher:test", *flags)
        print(result.stderr, result.stdout)
        assert result.returncode == 0
        self._schedule_sweeps(_LEAP_DAYS)
        self.until(self.is_rolled_out)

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
        return all(
            (pod := self.kubelet.pod(each["metadata"]["name"])) and pod.template == each["spec"]["template"]
            for each in self.sandbox.cluster.list(DEPLOYMENTS)
            if each["spec"]["replicas"]
        )

    def sources_know_of(self, namespace):
        sources = self.sandbox.cluster.list(API_SERVER_SOURCES, NAMESPACE)
        return all(namespace in (dig(source, "status", "namespaces") or ()) for source in sources)

    def log(self):
        """What the functions have logged about events."""
        if functions := self.serving.functions:
            self._log += (entry for entry in functions.new_log_entries() if "outcome" in entry)
        return self._log

    def post(self, name, path, event, token=None):
        headers = _STRUCTURED | ({"Authorization": f"Bearer {token}"} if token else {})
        return self.kubelet.network.status_of(name, "POST", path, headers=headers, body=json.dumps(event))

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
    programs = program("USHER_KNATIVE_BIN", "a real Knative Eventing").absolute()
    manifests = eventing_manifests(program("USHER_KNATIVE_MANIFESTS", "a real Knative Eventing"))
    require_namespaces("Knative Eventing")
    with ExitStack() as cleanup:
        sandbox = cleanup.enter_context(kueue_sandbox(audit=observed))
        kubelet = cleanup.enter_context(run_eventing(sandbox, programs, manifests))
        serving = cleanup.enter_context(Serving(sandbox, kubelet.network))
        cluster = Installation(sandbox, kubelet, serving)
        if observed:
            watches = Source(sandbox.cluster, cluster.history.record, cluster.complaints.append)
            cleanup.callback(watches.stop)
            watches.start(cluster.history.subscriptions())
        cluster.until(lambda: cluster.is_rolled_out() and _webhook_answers(sandbox.cluster))
        yield cluster


def _webhook_answers(cluster):
    """Eventing's webhook gives a Broker its class."""
    metadata = {"namespace": "default", "name": "probe"}
    probe = {"apiVersion": BROKERS.api_version, "kind": BROKERS.kind, "metadata": metadata}
    try:
        return bool(dig(cluster.create(BROKERS, probe, dry_run=True), "metadata", "annotations"))
    except ClusterError:
        return False
