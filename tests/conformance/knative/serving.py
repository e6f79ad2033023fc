"""Plays Knative Serving: one server for the Service's latest template, which never scales."""

import os
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

from tests.conformance.knative.controller import Controller, conditions, environment
from tests.conformance.knative.network import FUNCTIONS, FUNCTIONS_HOST
from usher_cli.installation.deployed import NAME, NAMESPACE, SERVICES
from usher_cli.sandbox.functions import run_functions
from usher_cli.sandbox.private_network import relay
from usher_cli.sandbox.process import LOOPBACK
from usher_core.model.manifest import dig
from usher_core.model.resources import Ref

SERVICE = Ref(SERVICES, NAMESPACE, NAME)


class Serving(Controller):
    def __init__(self, sandbox, network):
        self.sandbox, self.network = sandbox, network
        self.functions, self._template, self._revision, self._cleanup = None, None, "", ExitStack()

    def reconcile(self):
        service = self.sandbox.cluster.get(SERVICE)
        generation = service["metadata"]["generation"]
        if service["spec"]["template"] != self._template:
            self._roll(f"{NAME}-{generation:05}", service["spec"]["template"])
        if dig(service, "status", "observedGeneration") != generation:
            status = {
                "observedGeneration": generation,
                "address": {"url": f"http://{FUNCTIONS_HOST}"},
                "conditions": conditions(Ready=True),
                "latestCreatedRevisionName": self._revision,
                "latestReadyRevisionName": self._revision,
                "traffic": [{"revisionName": self._revision, "percent": 100}],
            }
            self.sandbox.cluster.patch(SERVICE, {"status": status}, None, "status")

    def close(self):
        self._cleanup.close()

    def _roll(self, revision, template):
        (container,) = template["spec"]["containers"]
        variables = environment(self.sandbox.cluster, container, NAMESPACE, revision)
        account = f"system:serviceaccount:{NAMESPACE}:{template['spec']['serviceAccountName']}"
        variables |= {
            "KUBECONFIG": str(self.sandbox.kubeconfig_for(account)),
            "PYTHONPATH": os.pathsep.join(sys.path),
            "THREADS": str(template["spec"]["containerConcurrency"]),
            # No volume is mounted, and the scenarios describe no kind.
            "USHER_KINDS_DIR": "",
        }
        with ExitStack() as cleanup:
            self.functions = cleanup.enter_context(run_functions(variables, variables["FUNCTION_TARGET"]))
            address = (LOOPBACK, urlsplit(self.functions.url).port)
            cleanup.enter_context(relay(self.network.socket(revision), address))
            self.network.route(FUNCTIONS, revision)
            self._cleanup.close()
            self._template, self._revision, self._cleanup = template, revision, cleanup.pop_all()
