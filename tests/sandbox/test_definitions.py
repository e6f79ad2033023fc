"""Reading the CRDs that a user supplies."""

import json

import pytest
import yaml

from usher_cli.sandbox import SandboxError
from usher_cli.sandbox.definitions import load_crds

NAME = "workloads.kueue.x-k8s.io"
SPEC = {"group": "kueue.x-k8s.io", "scope": "Cluster"}
CRD = {"kind": "CustomResourceDefinition", "metadata": {"name": NAME}, "spec": SPEC}
TEXT = yaml.safe_dump(CRD)
EXPORTED = {**CRD, "metadata": {"name": NAME, "uid": "1", "resourceVersion": "7"}, "status": {}}

SAME_CRD = {
    "as JSON": json.dumps(CRD).encode(),
    "after another JSON object": ('{"kind": "Namespace"}\n' + json.dumps(CRD)).encode(),
    "beside a faulty object": f"apiVersion: v1\nkind: Service\na: 1\na: 2\n---\n{TEXT}".encode(),
    "with a BOM and CRLF": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "in UTF-16, as PowerShell redirects it": TEXT.encode("utf-16"),
    "among empty documents and other objects": f"---\n---\nkind: Namespace\n---\n{TEXT}---\n".encode(),
    "exported by kubectl": yaml.safe_dump({"kind": "List", "items": [EXPORTED]}).encode(),
    "with a conversion webhook": yaml.safe_dump(
        {**CRD, "spec": {**SPEC, "conversion": {"strategy": "Webhook"}}}
    ).encode(),
}

FAULTS = {
    "broken YAML": ("a: [", r"Cannot load the CRDs\. .*crd\.yaml, line 2"),
    "a key twice in a CRD": (f"{TEXT}---\napiVersion: v1\n{TEXT}spec: {{}}", "'spec' is given twice"),
    "no CRD": ("kind: Namespace", r"crd\.yaml holds no CustomResourceDefinition"),
    "not an object": ("just words", r"crd\.yaml, line 1: this is not a Kubernetes object"),
    "items that are not a list": ("items: 3", r"crd\.yaml holds no CustomResourceDefinition"),
    "no name": (
        "kind: CustomResourceDefinition\nspec: {}",
        r"crd\.yaml, document 1 .* without a metadata\.name",
    ),
}


def test_a_crd_in_a_folder_replaces_the_built_in_one_of_its_name(tmp_path):
    (tmp_path / "crd.yml").write_text(TEXT)
    (tmp_path / "README.md").write_text("a: [")
    built_in = {crd["metadata"]["name"]: crd["spec"] for crd in load_crds([])}

    assert [crd["spec"] for crd in load_crds([tmp_path])] == list({**built_in, NAME: SPEC}.values())


@pytest.mark.parametrize("content", SAME_CRD.values(), ids=list(SAME_CRD))
def test_a_crd_reads_the_same(content, tmp_path):
    (tmp_path / "plain.yaml").write_text(TEXT)
    (tmp_path / "variant.yaml").write_bytes(content)
    assert load_crds([tmp_path / "variant.yaml"]) == load_crds([tmp_path / "plain.yaml"])


@pytest.mark.parametrize(("content", "message"), FAULTS.values(), ids=list(FAULTS))
def test_a_bad_file_is_named(content, message, tmp_path):
    (tmp_path / "crd.yaml").write_text(content)
    with pytest.raises(SandboxError, match=message):
        load_crds([tmp_path / "crd.yaml"])
