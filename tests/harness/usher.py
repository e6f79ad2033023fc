"""Usher's functions in this process, reached through their HTTP layer, under the shipped RBAC."""

import json
from dataclasses import replace
from functools import cache
from uuid import uuid4

from flask import Request

from tests.harness.wire import PromptCluster
from usher_core.engine.cache import Cache
from usher_core.model.settings import Settings
from usher_functions.context import Context
from usher_functions.events import PING
from usher_functions.handler import handle_any

SERVICE_ACCOUNT = "system:serviceaccount:usher-system:usher"


@cache
def credentials(sandbox, user):
    return sandbox.kubeconfig_for(user)


def event_about(manifest, action="update", mode="resource"):
    """A structured event, as Knative's ApiServerSource would send it."""
    metadata = manifest["metadata"]
    identity = {
        "kind": manifest["kind"],
        "name": metadata["name"],
        "namespace": metadata.get("namespace", ""),
    }
    return {
        **event_of_type(f"dev.knative.apiserver.{mode}.{action}"),
        **identity,
        "apiversion": manifest["apiVersion"],
        "data": manifest if mode == "resource" else {**identity, "apiVersion": manifest["apiVersion"]},
    }


def event_of_type(type_):
    return {"specversion": "1.0", "id": str(uuid4()), "source": "tests", "type": type_}


class Usher:
    """Unless it is `warm`, each event meets a process that remembers nothing of the last."""

    def __init__(
        self, sandbox, kinds, user=SERVICE_ACCOUNT, cluster_class=PromptCluster, warm=False, **settings
    ):
        self.sandbox, self.user, self.warm = sandbox, user, warm
        self.cluster = cluster_class.from_kubeconfig(credentials(sandbox, user))
        self.context = Context(self.cluster, Settings(**settings), kinds)

    def post(self, event):
        request = Request.from_values(
            method="POST", data=json.dumps(event), content_type="application/cloudevents+json"
        )
        context = self.context if self.warm else replace(self.context, cache=Cache())
        return handle_any(context, request)

    def deliver(self, event):
        """Plays the Broker for reply events, but retries nothing. Returns the last status."""
        response = self.post(event)
        while response.status_code == 200:
            response = self.post(
                {**event_of_type(response.headers["ce-type"]), "data": json.loads(response.data)}
            )
        return response.status_code

    def notify(self, manifest, action="update", mode="resource"):
        return self.deliver(event_about(manifest, action, mode))

    def sweep(self):
        return self.deliver(event_of_type(PING))

    def requests_during(self, action):
        """What the API server's audit log saw of Usher, as `verb resource`."""
        mark = self.sandbox.audit_mark()
        action()
        return [f"{request.verb} {request.resource}" for request in self.sandbox.requests(self.user, mark)]

    def writes_during(self, action):
        requests = self.requests_during(action)
        return [r for r in requests if not r.startswith(("get ", "list ")) and not r.endswith(" leases")]
