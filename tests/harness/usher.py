"""Usher's functions in this process, reached through their HTTP layer, under the shipped RBAC."""

import json
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path
from uuid import uuid4

import yaml
from flask import Request

from tests.harness.wire import PromptCluster
from usher_cli.sandbox.process import poll
from usher_core.engine.cache import Cache
from usher_core.model.resources import Resource
from usher_core.model.settings import Settings
from usher_functions.context import Context
from usher_functions.events import PING
from usher_functions.handler import handle_any

SERVICE_ACCOUNT = "system:serviceaccount:usher-system:usher"
_DEPLOY = Path(__file__).parents[2] / "deploy/knative"
_ROLES = Resource("rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles", namespaced=False)
_BINDINGS = Resource(_ROLES.group, "v1", "ClusterRoleBinding", "clusterrolebindings", namespaced=False)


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


def at_most(requests, *allowed):
    """Whether no request was made more often than `allowed` lists it. The order does not matter."""
    return Counter(requests) <= Counter(allowed)


class Usher:
    """Unless it is `warm`, each event meets a process that remembers nothing of the last."""

    def __init__(
        self, sandbox, kinds, user=SERVICE_ACCOUNT, cluster_class=PromptCluster, warm=False, **settings
    ):
        self.sandbox, self.user, self.warm = sandbox, user, warm
        self.cluster = cluster_class.from_kubeconfig(credentials(sandbox, user))
        self._kinds, self._settings = kinds, {}
        self.restart(**settings)

    @classmethod
    def of(cls, ns, **options):
        """Return a replica that serves the test's namespace and its kind of job."""
        return cls(ns.sandbox, [ns.kind], **{"namespaces": [ns.name], **options})

    @classmethod
    def forbidden(cls, ns, *plurals):
        """Return a replica that has the shipped RBAC, less every rule about these resources."""
        user = f"{ns.name}-{uuid4().hex[:5]}"
        documents = (d for path in _DEPLOY.rglob("rbac.yaml") for d in yaml.safe_load_all(path.read_text()))
        roles = (
            d for d in documents if d["kind"] == "ClusterRole" and "sources" not in d["metadata"]["name"]
        )
        rules = [
            {**rule, "resources": kept}
            for role in roles
            for rule in role["rules"]
            if (kept := [resource for resource in rule["resources"] if resource not in plurals])
        ]
        ns.create(_ROLES, user, rules=rules)
        role = {"apiGroup": _ROLES.group, "kind": _ROLES.kind, "name": user}
        ns.create(_BINDINGS, user, roleRef=role, subjects=[{"kind": "User", "name": user}])
        kept = "pods" if "limitranges" in plurals else "limitranges"
        review = {"spec": {"user": user, "resourceAttributes": {"verb": "list", "resource": kept}}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        assert poll(lambda: ns.admin.request("POST", path, body=review)["status"]["allowed"], 10)
        return cls.of(ns, user=user)

    def restart(self, **settings):
        """Forget everything, and go on with these settings changed."""
        self._settings |= settings
        self.context = Context(self.cluster, Settings(**self._settings), self._kinds)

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
