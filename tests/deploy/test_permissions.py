from itertools import product

from tests.deploy.manifests import DEFAULT, everything, of_kind, parse, revision
from usher_cli.installation.deployed import VERSION_LABEL
from usher_core import __version__
from usher_core.model.manifest import with_value

RBAC_KINDS = ("ServiceAccount", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding")


def grants(account):
    """The verbs that an account has on each resource, keyed as `resource.group[/name][ in namespace]`."""
    roles = {
        (role["kind"], role["metadata"]["name"]): role
        for role in of_kind(everything(), "Role", "ClusterRole")
    }
    granted = {}
    for binding in of_kind(everything(), "RoleBinding", "ClusterRoleBinding"):
        if {"kind": "ServiceAccount", "name": account, "namespace": "usher-system"} in binding["subjects"]:
            scope = f" in {binding['metadata']['namespace']}" if binding["kind"] == "RoleBinding" else ""
            for rule in roles[binding["roleRef"]["kind"], binding["roleRef"]["name"]]["rules"]:
                for target in targets(rule):
                    granted.setdefault(target + scope, set()).update(rule["verbs"])
    return granted


def targets(rule):
    for resource, group, name in product(
        rule["resources"], rule["apiGroups"], rule.get("resourceNames", [""])
    ):
        yield f"{resource}.{group}".rstrip(".") + f"/{name}".rstrip("/")


def test_the_functions_may_do_this_and_no_more():
    assert grants(revision(everything())["spec"]["serviceAccountName"]) == {
        "sparkapplications.spark.apache.org": {"get", "list", "patch"},
        "sparkapplications/finalizers.spark.apache.org": {"update"},
        "sparkclusters.spark.apache.org": {"get", "list", "patch"},
        "sparkclusters/finalizers.spark.apache.org": {"update"},
        "sparkapplications.sparkoperator.k8s.io": {"get", "list", "patch"},
        "sparkapplications/finalizers.sparkoperator.k8s.io": {"update"},
        "workloads.kueue.x-k8s.io": {"get", "list", "create", "patch", "delete"},
        "workloads/status.kueue.x-k8s.io": {"patch"},
        "workloadpriorityclasses.kueue.x-k8s.io": {"get", "list"},
        "resourceflavors.kueue.x-k8s.io": {"get"},
        "localqueues.kueue.x-k8s.io": {"get", "list"},
        "clusterqueues.kueue.x-k8s.io": {"get", "list"},
        "cohorts.kueue.x-k8s.io": {"get", "list"},
        "priorityclasses.scheduling.k8s.io": {"get", "list"},
        "runtimeclasses.node.k8s.io": {"get", "list"},
        "limitranges": {"list"},
        "resourcequotas": {"list"},
        "pods": {"get", "list", "patch", "delete"},
        "events": {"create"},
        "leases.coordination.k8s.io in usher-system": {"create"},
        "leases.coordination.k8s.io/usher-sweep in usher-system": {"get", "patch"},
        "apiserversources.sources.knative.dev in usher-system": {"list", "patch"},
        "pingsources.sources.knative.dev in usher-system": {"list", "patch"},
        "fairsharingpolicies.kueue-usher.dev": {"get", "list"},
        "fairsharingpolicies/status.kueue-usher.dev": {"patch"},
        "configmaps/kueue-manager-config in kueue-system": {"get", "patch"},
        "deployments.apps/kueue-controller-manager in kueue-system": {"get", "patch"},
    }


def test_the_sources_may_read_what_they_watch_and_no_more():
    sources = [source["spec"] for source in of_kind(everything(), "ApiServerSource")]
    (account,) = {source["serviceAccountName"] for source in sources}
    watched = [resource for source in sources for resource in source["resources"]]
    assert grants(account) == {qualified_name(resource): {"get", "list", "watch"} for resource in watched}


def qualified_name(resource):
    """As Knative guesses it from the kind."""
    singular, group = resource["kind"].lower(), resource["apiVersion"].rpartition("/")[0]
    stem = {"s": singular + "e", "y": singular[:-1] + "ie"}.get(singular[-1], singular)
    return f"{stem}s.{group}".rstrip(".")


def test_no_role_has_a_wildcard_reads_secrets_or_needs_aggregating():
    every_manifest = [each for file in DEFAULT.rglob("rbac.yaml") for each in parse(file.read_text())]
    for role in of_kind(every_manifest, "Role", "ClusterRole"):
        words = {word for rule in role["rules"] for listed in rule.values() for word in listed}
        assert not {word for word in words if "*" in word or word == "secrets"}
        assert "aggregationRule" not in role


def test_the_rbac_files_that_other_tests_apply_are_what_is_deployed():
    in_files = [each for file in DEFAULT.rglob("rbac.yaml") for each in parse(file.read_text())]
    # Apart, since it needs Kueue's namespace. tests/fair_sharing applies it.
    in_files += parse((DEFAULT / "components/fair-sharing/kueue-access.yaml").read_text())
    in_files += parse((DEFAULT / "base/tenant-roles.yaml").read_text())
    version = ("metadata", "labels", VERSION_LABEL)
    in_files += [with_value(each, version, __version__) for each in in_files]
    assert [each for each in of_kind(everything(), *RBAC_KINDS) if each not in in_files] == []
