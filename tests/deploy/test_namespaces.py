import shutil

import pytest

from tests.deploy.manifests import DEFAULT, container, everything, of_kind, only, render
from usher_core.model.settings import Settings

BINDINGS = ("ValidatingAdmissionPolicyBinding", "MutatingAdmissionPolicyBinding")


@pytest.mark.parametrize("listed", ["one", "one,two", "one, two, three-3"])
def test_one_list_limits_the_functions_the_policies_and_the_sources_of_every_component(tmp_path, listed):
    root = shutil.copytree(DEFAULT, tmp_path / "knative")
    overlay = root / "overlays/chosen-namespaces"
    components = [
        f"  - ../../{path.parent.relative_to(root)}\n"
        for path in sorted(root.glob("components/**/kustomization.yaml"))
        if "kind: Component" in path.read_text()
    ]
    edit(overlay / "kustomization.yaml", "  - ../../components/apache-spark\n", "".join(components))
    edit(overlay / "namespaces/kustomization.yaml", "analytics, research", listed)

    manifests = render(overlay)

    names = listed.replace(",", " ").split()
    want = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": names}]}
    settings, bindings = only(manifests, "ConfigMap"), of_kind(manifests, *BINDINGS)
    assert Settings.from_environment(settings["data"]).namespaces == set(names)
    assert container(manifests)["envFrom"] == [{"configMapRef": {"name": settings["metadata"]["name"]}}]
    assert container(manifests)["envFrom"] != container(render())["envFrom"]
    assert {binding["kind"] for binding in bindings} == set(BINDINGS)
    for binding in bindings:
        # What limits Usher itself reaches as far as its RBAC. Two more guard the installation.
        unlimited = ("usher-pod-updates", "usher-pod-deletions", "usher-channel", "usher-format")
        everywhere = binding["metadata"]["name"] in unlimited
        assert binding["spec"].get("matchResources") == (None if everywhere else {"namespaceSelector": want})
    for source in of_kind(manifests, "ApiServerSource"):
        assert source["spec"]["namespaceSelector"] == want


def test_each_policy_is_bound():
    policies = [policy["metadata"]["name"] for policy in of_kind(everything(), "ValidatingAdmissionPolicy")]
    assert [binding["spec"]["policyName"] for binding in of_kind(everything(), *BINDINGS)] == policies != []


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))
