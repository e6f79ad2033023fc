"""A sandbox with a real Kueue and controllers, and Usher over HTTP, fed by watches, under its own RBAC."""

import os
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.conformance.history import History
from tests.conftest import ROOT, grant_shipped_rbac
from tests.harness.usher import SERVICE_ACCOUNT
from usher_cli.sandbox import Kueue, Sandbox
from usher_cli.sandbox.functions import run_functions
from usher_core.client.cluster import Cluster
from usher_functions.standalone.broker import Broker
from usher_functions.standalone.events import ping_event
from usher_functions.standalone.source import Source
from usher_functions.subscriptions import subscriptions

SOURCES_ACCOUNT = "system:serviceaccount:usher-system:usher-sources"


@dataclass
class Installation:
    sandbox: Sandbox
    broker: Broker
    history: History
    complaints: list
    """Dropped events and broken watches."""

    def sweep(self):
        self.broker.publish(ping_event())
        assert self.broker.drain(300)


def program(variable, what):
    """Skips the test if there is no such program to run."""
    if not (binary := os.environ.get(variable)):
        pytest.skip(f"{variable} is not set, so nothing was run against {what}")
    return Path(binary)


def kueue_sandbox(runtime=None, spark_operator=None, audit=True, controllers=True, **options):
    """Missing CRDs are an error. A test that makes up owners has to do without `controllers`."""
    kueue = Kueue(program("USHER_KUEUE_BIN", "a real Kueue"), **options)
    beside = ROOT.parent / "shared/upstream/crds"
    crds = _paths("USHER_KUEUE_CRDS") or ([beside] if beside.is_dir() else [])
    if not crds:
        pytest.fail("USHER_KUEUE_BIN needs Kueue's CRDs. Set USHER_KUEUE_CRDS to their file or folder.")
    if spark_operator:
        crds += _paths("USHER_SPARK_OPERATOR_CRDS")
    return Sandbox(
        crds,
        audit=audit,
        kueue=kueue,
        runtime=runtime,
        spark_operator=spark_operator,
        controllers=controllers,
    )


@contextmanager
def every_replica(environment, warn, count=1):
    """Runs replicas that each get every event. Yields the first one's Broker, and how to publish to all."""
    with ExitStack() as cleanup:
        servers = [cleanup.enter_context(run_functions(environment)) for _ in range(count)]
        brokers = [cleanup.enter_context(Broker(server.url, warn)) for server in servers]

        def publish(event):
            for broker in brokers:
                broker.publish(event)

        yield brokers[0], publish


@contextmanager
def install(replicas=every_replica, **options):
    """Sends no sweep of its own, so that every scenario has to get through on events alone."""
    history, complaints = History(), []
    with ExitStack() as cleanup:
        sandbox = cleanup.enter_context(kueue_sandbox(**options))
        grant_shipped_rbac(sandbox)
        # With no other variable, Usher has the settings that it ships with.
        kubeconfig = sandbox.kubeconfig_for(SERVICE_ACCOUNT)
        environment = {"KUBECONFIG": str(kubeconfig), "PYTHONPATH": os.pathsep.join(sys.path)}
        broker, publish = cleanup.enter_context(replicas(environment, complaints.append))
        sources = Cluster.from_kubeconfig(sandbox.kubeconfig_for(SOURCES_ACCOUNT))
        for source, wanted in (
            (Source(sources, publish, complaints.append), subscriptions()),
            (Source(sandbox.cluster, history.record, complaints.append), history.subscriptions()),
        ):
            cleanup.callback(source.stop)
            source.start(wanted)
        yield Installation(sandbox, broker, history, complaints)


def _paths(variable):
    return [Path(path) for path in os.environ.get(variable, "").split(os.pathsep) if path]
