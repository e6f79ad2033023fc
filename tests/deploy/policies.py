"""Binds the shipped policies to one test namespace, so that they reach no other test."""

from contextlib import contextmanager
from functools import cache

from tests.deploy.manifests import DEFAULT, everything, parse
from usher_cli.commands.install.coverage import selector_of
from usher_cli.sandbox.process import poll
from usher_core.client.cluster import Cluster
from usher_core.model.errors import Refused
from usher_core.model.names import QUEUE_LABEL
from usher_core.model.resources import Ref, Resource

GROUP = "admissionregistration.k8s.io"
ORPHAN_OPTIONS = [{"propagationPolicy": "Orphan"}, {"orphanDependents": True}]


def validating():
    return [manifest for manifest in everything() if manifest["apiVersion"].startswith(GROUP)]


def mutating():
    files = sorted(DEFAULT.glob("components/suspend-on-create/*/policy.yaml"))
    return [manifest for file in files for manifest in parse(file.read_text())]


@cache
def acting_as(sandbox, user, *groups):
    """Past RBAC, which is not under test. Admission policies apply to administrators too."""
    return Cluster.from_kubeconfig(sandbox.kubeconfig_for(user, ["system:masters", *groups]))


@contextmanager
def bound(ns, manifests, *other_namespaces):
    selector = selector_of((ns.name, *other_namespaces))
    scoped = [_scoped(manifest, ns.name, selector) for manifest in manifests]
    ns.sandbox.apply(scoped)
    try:
        yield
    finally:
        for each in scoped:
            plural = each["kind"].lower().replace("policy", "policie").replace("policieb", "policyb") + "s"
            resource = Resource(*each["apiVersion"].split("/"), each["kind"], plural, namespaced=False)
            ns.admin.delete(Ref(resource, "", each["metadata"]["name"]), None)


def _scoped(manifest, suffix, selector):
    name, spec = f"{manifest['metadata']['name']}-{suffix}", manifest["spec"]
    if "policyName" in spec:
        policy = f"{spec['policyName']}-{suffix}"
        spec = spec | {"policyName": policy, "matchResources": {"namespaceSelector": selector}}
    return manifest | {"metadata": {"name": name}, "spec": spec}


def manifest_of(ns, name="probe", queue="team", resource=None, **spec):
    resource = resource or ns.kind.resource
    labels = {} if queue is None else {QUEUE_LABEL: queue}
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"namespace": ns.name, "name": name, "labels": labels},
        "spec": {"runtimeVersions": {"sparkVersion": "4.0.0"}, **spec},
    }


def refusal(write):
    try:
        write()
    except Refused as refused:
        return str(refused)
    return ""


def assert_outcome(write, want):
    message = refusal(write)
    assert (want in message) if want else (message == "")


def wait_until_refused(ns, resource=None):
    """The API server loads policies about once a second."""
    resource = resource or ns.kind.resource
    probe = manifest_of(ns, resource=resource)
    assert poll(lambda: refusal(lambda: ns.admin.create(resource, probe, dry_run=True)), 30)
