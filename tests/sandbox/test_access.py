"""Identities, the audit log, apply and kubectl."""

import json
import subprocess
from dataclasses import replace
from uuid import uuid4

import pytest

from usher_cli.sandbox import AuditedRequest
from usher_cli.sandbox.audit import AuditLog
from usher_core.client.cluster import Cluster
from usher_core.model.errors import Forbidden, NotFound, Refused
from usher_core.model.resources import NAMESPACES, PODS, Ref, Resource

DEFAULT = Ref(NAMESPACES, "", "default")

GROUPS = {
    "alice": [],
    "system:serviceaccount:team:" + "long" * 20: ["system:serviceaccounts", "system:serviceaccounts:team"],
}


def an_object(api_version, kind, name="x", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **fields}


@pytest.fixture
def user():
    return f"user-{uuid4().hex}"


@pytest.mark.parametrize(("name", "implied"), GROUPS.items(), ids=["a person", "a ServiceAccount"])
def test_an_identity_is_the_authenticated_user(sandbox, name, implied):
    answer = sandbox.kubectl("auth", "whoami", "-ojson", kubeconfig=sandbox.kubeconfig_for(name, ["extra"]))
    assert json.loads(answer.stdout)["status"]["userInfo"] == {
        "username": name,
        "groups": [*implied, "extra", "system:authenticated"],
    }


def test_an_unknown_token_is_refused(sandbox):
    assert "Unauthorized" in sandbox.kubectl("--token=unknown", "get", "--raw=/api", check=False).stderr


def test_rbac_applies_and_a_refusal_is_audited(sandbox, user):
    mark = sandbox.audit_mark()
    with pytest.raises(Forbidden, match=user):
        Cluster.from_kubeconfig(sandbox.kubeconfig_for(user)).patch(Ref(PODS, "a", "b"), {}, None, "status")

    (request,) = sandbox.requests(user, mark)
    assert replace(request, uri="") == AuditedRequest("patch", "pods", "status", "a", "b", 403, "")
    assert request.uri.startswith("/api/v1/namespaces/a/pods/b/status?")


def test_each_request_is_counted_once_as_soon_as_it_returns(sandbox, user):
    cluster = Cluster.from_kubeconfig(sandbox.kubeconfig_for(user, ["system:masters"]))
    first = sandbox.audit_mark()
    for _ in range(50):
        mark = sandbox.audit_mark()
        sandbox.cluster.get(DEFAULT)
        cluster.get(DEFAULT)
        assert [(request.verb, request.code) for request in sandbox.requests(user, mark)] == [("get", 200)]
    assert len(sandbox.requests(user, first)) == 50


def test_a_request_belongs_to_the_mark_before_its_arrival(tmp_path):
    def event(name, stage, **fields):
        known = {
            "auditID": name,
            "stage": stage,
            "user": {"username": "u"},
            "verb": "get",
            "requestURI": name,
        }
        return json.dumps(known | fields) + "\n"

    log = AuditLog(tmp_path)
    (tmp_path / "audit.log").write_text(
        event("early", "RequestReceived")
        + event("late", "RequestReceived")
        + event("early", "ResponseComplete", responseStatus={"code": 200})
        + event("late", "ResponseComplete", responseStatus={"code": 404})
        + '{"half": "writ'
    )
    assert [(request.uri, request.code) for request in log.requests("u", since=5)] == [("late", 404)]


def test_apply_serves_a_crd_before_the_objects_that_need_it(sandbox):
    version = {
        "name": "v1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": {"type": "object"}},
    }
    spec = {"group": "sandbox.test", "scope": "Namespaced", "names": {"kind": "Goose", "plural": "geese"}}
    crd = an_object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "geese.sandbox.test")

    sandbox.apply(
        iter([an_object("sandbox.test/v1", "Goose"), {**crd, "spec": {**spec, "versions": [version]}}])
    )

    geese = sandbox.cluster.list(Resource("sandbox.test", "v1", "Goose", "geese"), "default")
    assert [goose["metadata"]["name"] for goose in geese] == ["x"]


APPLY_FAULTS = {
    "an unknown field": (an_object("v1", "ConfigMap", dta={}), Refused, r"ConfigMap x: .*\.dta"),
    "an unknown kind": (an_object("absent.test/v1", "Duck"), NotFound, "Duck x: .* Load its CRD"),
    "no name": (an_object("v1", "ConfigMap", name=""), Refused, r"ConfigMap: .*metadata\.name"),
}


@pytest.mark.parametrize(("manifest", "error", "message"), APPLY_FAULTS.values(), ids=list(APPLY_FAULTS))
def test_apply_refuses(sandbox, manifest, error, message):
    with pytest.raises(error, match=message):
        sandbox.apply([manifest])


def test_a_pod_needs_no_service_account(sandbox):
    pod = an_object("v1", "Pod", spec={"containers": [{"name": "main", "image": "none"}]})
    created = sandbox.kubectl("create", "--dry-run=server", "-oname", "-f-", input=json.dumps(pod))
    assert created.stdout == "pod/x\n"


def test_mutating_admission_policies_are_served(sandbox):
    served = sandbox.cluster.request("GET", "/apis/admissionregistration.k8s.io/v1beta1")["resources"]
    assert "MutatingAdmissionPolicy" in {resource["kind"] for resource in served}


def test_a_failed_kubectl_shows_what_it_said(sandbox):
    with pytest.raises(subprocess.CalledProcessError, match='"absent" not found'):
        sandbox.kubectl("get", "namespace", "absent")
