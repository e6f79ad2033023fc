"""Plays one node, inside a network namespace that has no way out except to the sandbox's API server.

Knative's programs listen on every interface and dial each other's pod addresses. So each pod gets a network
namespace of its own, on a bridge. The node acts on API objects alone, as a real one does.
"""

import json
import sys
import time
from pathlib import Path

from tests.conformance.knative.node.gateway import INGRESSES, Gateway
from tests.conformance.knative.node.kubelet import Kubelet
from tests.conformance.knative.node.network import ENDPOINTS, SERVICES, Network
from usher_core.client.cluster import Cluster
from usher_core.model.resources import PODS
from usher_functions.standalone.source import Source
from usher_functions.subscriptions import Subscription

_PAUSE_SECONDS = 0.05


def main(directory, kubeconfig, api_port, programs):
    stored = {resource.kind: {} for resource in (PODS, SERVICES, ENDPOINTS, INGRESSES)}

    def note(event):
        # Each change makes a new dictionary, so that other threads can iterate over the last one.
        objects, key = dict(stored[event["kind"]]), (event["namespace"], event["name"])
        objects[key] = event["data"]
        if event["type"].endswith(".delete"):
            del objects[key]
        stored[event["kind"]] = objects

    network = Network(Path(directory), int(api_port), stored)
    cluster = Cluster.from_kubeconfig(kubeconfig)
    source = Source(cluster, note, print, existing=True)
    source.start(map(Subscription, (PODS, SERVICES, ENDPOINTS, INGRESSES)))
    parts = [network, Gateway(cluster, network), Kubelet(cluster, network, json.loads(programs))]
    while True:
        for part in parts:
            part.reconcile()
        time.sleep(_PAUSE_SECONDS)


main(*sys.argv[1:])
