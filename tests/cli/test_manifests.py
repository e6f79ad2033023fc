"""The one reader of the files that commands are given."""

import json

import pytest

from usher_cli.console.manifests import UnreadableManifest, read_input, read_manifests

A, B = ({"apiVersion": "v1", "kind": kind, "note": "é 🚀 \\ud83d\\ude80"} for kind in "AB")
LINES = f"{json.dumps(A)}\n{json.dumps(B)}\n"
YAML = "".join(f"---\napiVersion: v1\nkind: {kind}\nnote: {A['note']}\n" for kind in "AB")

FORMS = {
    "JSON Lines": LINES.encode(),
    "as jq prints": "\n".join(json.dumps(each, indent=2, ensure_ascii=False) for each in (A, B)).encode(),
    "JSON with nothing between": LINES.replace("\n", "").encode(),
    "JSON with tabs": "".join("\t" + json.dumps(each, indent="\t") + "\t\n" for each in (A, B)).encode(),
    "JSON between dashes": f"---\n{json.dumps(A)}\n---\n{json.dumps(B)} # B\n".encode(),
    "JSON from PowerShell": LINES.replace("\n", "\r\n").encode("utf-16"),
    "YAML from PowerShell": YAML.replace("\n", "\r\n").encode("utf-16"),
    "joined files, each with a byte order mark": YAML.replace("---", "\ufeff---").encode(),
    "directives": YAML.replace("---", "%YAML 1.1\n---").encode(),
}


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content):
        (tmp_path / "in.yaml").write_bytes(content)
        return read_input(["in.yaml"])

    return read


@pytest.mark.parametrize("content", FORMS.values(), ids=list(FORMS))
def test_each_form_gives_the_same_objects(read, content):
    found = read(content)
    assert found.faults == []
    assert [(each.manifest, each.origin) for each in found.documents] == [
        (A, "in.yaml, document 1"),
        (B, "in.yaml, document 2"),
    ]


BOMB = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(7))
BAD = {
    "a key twice": (
        "apiVersion: v1\nkind: Secret\ndata: {a: hunter2, a: b}",
        "line 5: the key 'a'",
        "Secret",
    ),
    "two objects as one": ("apiVersion: v1\nkind: Secret\nkind: Pod", "line 5: the key 'kind'", ""),
    "an open quote": ('kind: Secret\ndata: "hunter2', "line 5: not YAML or JSON", ""),
    "pasted from Markdown": ("```yaml\nkind: Pod", "Remove the ```", ""),
    "pasted from a web page": ("a:\xa0hunter2\nkind: Pod", "no-break space", ""),
    "a comment in JSON": ('{\n // hunter2\n "kind": "Pod"}', "Remove the // comment", ""),
    "no object": ("hunter2", "line 3: this is not a Kubernetes object", ""),
    "a List without a list": ("apiVersion: v1\nkind: List\nitems: hunter2", "line 5: `items`", ""),
    "aliases without end": (f"a0: &a0 []\n{BOMB}", "aliases expand", ""),
}


@pytest.mark.parametrize(("text", "cause", "kind"), BAD.values(), ids=list(BAD))
def test_a_bad_object_is_named_and_its_neighbours_are_read(read, text, cause, kind):
    found = read(f"kind: A\n---\n{text}\n---\nkind: B\n".encode())
    (fault,) = found.faults
    assert cause in fault.message
    assert "hunter2" not in fault.message
    assert (fault.api_version, fault.kind) == ("v1" if kind else "", kind)
    assert [each.origin for each in found.documents] == ["in.yaml, document 1", "in.yaml, document 3"]


def test_a_bad_item_spares_the_rest_of_its_list(read):
    items = '{"apiVersion": "v1", "kind": "Pod", "a": 1, "a": 2}, {"kind": "B"}'
    found = read(f'{LINES}{{"kind": "List", "items": [\n{items}]}}'.encode())
    assert [(f.message.partition(":")[0], f.kind) for f in found.faults] == [("in.yaml, line 4", "Pod")]
    assert found.documents[-1].origin == "in.yaml, document 3, item 2"


def test_a_bad_file_spares_the_rest_of_its_folder(tmp_path):
    files = {"a.yaml": b"a: 1\nb: \xe9", "b.YML": b"kind: B", "._b.yaml": b"\0\5", "notes.txt": b"{"}
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "c.json").symlink_to("gone")
    found = read_input([str(tmp_path)])
    assert [each.manifest for each in found.documents] == [{"kind": "B"}]
    assert [each.message.replace(f"{tmp_path}/", "") for each in found.faults] == [
        "a.yaml, line 2: this is not UTF-8. Save it as UTF-8 text.",
        "Cannot read c.json: No such file or directory. Check the path.",
    ]
    with pytest.raises(UnreadableManifest, match=r"a\.yaml, line 2"):
        read_manifests([str(tmp_path)])
