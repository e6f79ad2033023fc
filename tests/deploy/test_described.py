"""What `usher kind manifests` prints, on a real API server. Knative's controllers do not run."""

import copy
import shutil
import subprocess
import sys

import pytest
import yaml
from click.testing import CliRunner

from tests.deploy.manifests import DEFAULT, ROOT, container, of_kind, only, parse, render, revision
from tests.deploy.policies import acting_as, assert_outcome, refusal
from usher_cli.installation.deployed import may
from usher_cli.main import usher
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.process import poll
from usher_core.kinds.described import load
from usher_core.model.names import QUEUE_LABEL
from usher_core.model.resources import CONFIG_MAPS, Ref

RENDER_JOB = ROOT / "examples/guide/kinds/render-job.yaml"
APPLY = ("apply", "--validate=strict", "--filename=-")
KINDS = Ref(CONFIG_MAPS, "usher-system", "usher-kinds")
USHER = "system:serviceaccount:usher-system:usher"
# Each is a kind of example.com, with its held and released values. Only RenderJob has a status subresource.
HOLDS = {"Render": (True, None), "Bake": ("it's held", "go"), "Mix": (None, 1)}


def run(*files):
    return CliRunner().invoke(usher, ["kind", "manifests", "--mutating-policies=none", *map(str, files)])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, written = tmp_path_factory.mktemp("kinds"), {}
    for name, (suspended, released) in HOLDS.items():
        description = yaml.safe_load(RENDER_JOB.read_text())
        description["resource"] |= {"kind": f"{name}Job", "plural": f"{name.lower()}jobs"}
        description["hold"] |= {"held": suspended, "released": released}
        description["status"]["succeeded"] += " // the object's end"
        description["status"]["reruns"] = name == "Bake"
        if name == "Bake":
            description["cancel"] = {"path": "spec.paused", "values": ["off", 0]}
        written[name] = folder / f"{name}.yaml"
        written[name].write_text(yaml.safe_dump(description))
    return written


def crds():
    yield (render_job := yaml.safe_load((ROOT / "examples/guide/crd.yaml").read_text()))
    for name in ("Bake", "Mix"):
        crd, plural = copy.deepcopy(render_job), f"{name.lower()}jobs"
        crd["metadata"]["name"] = f"{plural}.example.com"
        crd["spec"]["names"] = {"kind": f"{name}Job", "plural": plural}
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        crd["spec"]["versions"] = [{"name": "v1", "served": True, "storage": True, "schema": schema}]
        yield crd


def job(resource, name, paused):
    metadata = {"namespace": "default", "name": name, "labels": {QUEUE_LABEL: "team"}}
    spec = {} if paused is None else {"paused": paused}
    return {"apiVersion": resource.api_version, "kind": resource.kind, "metadata": metadata, "spec": spec}


@pytest.fixture(scope="module")
def installed(shared, files):
    with Sandbox(crds=[shared / "upstream" / "knative"]) as box:
        box.apply([*crds(), *render(DEFAULT / "base")])
        box.kubectl(*APPLY, input=run(*files.values()).stdout)
        resource = load(files["Mix"]).resource
        probe = job(resource, "probe", 1)
        assert poll(lambda: refusal(lambda: box.cluster.create(resource, probe, dry_run=True)), 30)
        yield box


def test_a_second_strict_apply_changes_nothing(installed, files):
    result = installed.kubectl(*APPLY, input=run(*files.values()).stdout)
    assert ({line.split()[-1] for line in result.stdout.splitlines()}, result.stderr) == ({"unchanged"}, "")


@pytest.mark.parametrize("name", HOLDS)
def test_the_policy_follows_a_job_from_its_hold_to_its_end(installed, files, name):
    (suspended, released), resource, user = HOLDS[name], load(files[name]).resource, installed.cluster
    ref, unlabel = Ref(resource, "default", "job"), {"metadata": {"labels": None}}
    release, hold = {"spec": {"paused": released}}, {"spec": {"paused": suspended}}

    assert_outcome(lambda: user.create(resource, job(resource, "job", released)), "must be created suspended")
    user.create(resource, job(resource, "job", suspended))
    assert_outcome(lambda: user.patch(ref, release, None), "Only Usher starts")
    acting_as(installed, USHER).patch(ref, release, None)
    assert_outcome(lambda: user.patch(ref, hold, None), "Only Usher suspends")
    assert_outcome(lambda: user.patch(ref, unlabel, None), "while the job runs")
    user.patch(ref, {"status": {"phase": "Done"}}, None, "status" if name == "Render" else "")
    rerun = "could run the finished job again" if name == "Bake" else ""
    assert_outcome(lambda: user.patch(ref, {"spec": {"scene": "other"}}, None), rerun)
    assert_outcome(lambda: user.patch(ref, unlabel, None), "")


def test_anyone_may_cancel_through_the_hold_field_but_that_is_no_way_to_start(installed, files):
    (suspended, released), resource, user = HOLDS["Bake"], load(files["Bake"]).resource, installed.cluster
    ref = Ref(resource, "default", "cancelled")

    def setting(value):
        return lambda: user.patch(ref, {"spec": {"paused": value}}, None)

    user.create(resource, job(resource, ref.name, suspended))
    assert_outcome(setting("not a cancel"), "Only Usher starts")
    assert_outcome(setting("off"), "")
    assert_outcome(setting(0), "")
    for value in (released, None):
        assert_outcome(setting(value), "Only Usher starts")
    assert_outcome(setting(suspended), "")
    acting_as(installed, USHER).patch(ref, {"spec": {"paused": released}}, None)
    assert_outcome(setting("off"), "")
    assert_outcome(setting(released), "Only Usher starts")


def test_each_account_gets_only_what_it_needs(installed, files):
    resource, verbs = load(files["Bake"]).resource, ("get", "list", "watch", "patch", "create", "delete")
    assert [verb for verb in verbs if may(installed.cluster, "usher-system", verb, resource)] == [
        "get",
        "list",
        "patch",
    ]
    assert not may(installed.cluster, "usher-system", "patch", resource, subresource="status")
    asking = ("auth", "can-i", f"--as={USHER}-sources", "--all-namespaces")
    answers = [
        installed.kubectl(*asking, verb, resource.qualified_name, check=False) for verb in ("watch", "patch")
    ]
    assert [answer.stdout.strip() for answer in answers] == ["yes", "no"]


def test_no_apply_drops_a_kind_but_a_patch_may(installed, files, tmp_path):
    (later := tmp_path / "later.yaml").write_text(files["Bake"].read_text().replace("bakejobs", "laterjobs"))
    alone = yaml.safe_dump(only(parse(run(later).stdout), "ConfigMap"))
    before = set(installed.cluster.get(KINDS)["data"])

    assert "This would drop" in installed.kubectl(*APPLY, input=alone, check=False).stderr
    installed.kubectl(*APPLY, "--server-side", "--field-manager=later", input=alone)
    assert set(installed.cluster.get(KINDS)["data"]) == before | {"laterjobs.example.com.yaml"}

    removal = '{"data": {"laterjobs.example.com.yaml": null}}'
    installed.kubectl("patch", "configmap", KINDS.name, "-n", KINDS.namespace, "--type=merge", "-p", removal)
    assert set(installed.cluster.get(KINDS)["data"]) == before


def test_doctor_sees_described_kinds_or_says_that_it_cannot(installed, files):
    def doctor(folder):
        arguments = ["doctor", "--kubeconfig", str(installed.kubeconfig)]
        return CliRunner().invoke(usher, arguments, env={"USHER_KINDS_DIR": folder}).stdout

    seen = doctor(str(files["Mix"].parent))
    for plural in ("renderjobs", "bakejobs", "mixjobs"):
        assert f"{plural}.example.com has spec.paused" in seen
        assert f"{plural}.example.com is guarded wherever" in seen
    assert "described in the cluster but not here" in doctor("")


def test_a_kind_has_a_source_and_needs_no_trigger_of_its_own(files):
    printed = parse(run(*files.values()).stdout)
    assert (len(of_kind(printed, "ApiServerSource")), of_kind(printed, "Trigger")) == (len(HOLDS), [])


def test_the_service_mounts_the_config_map_where_the_functions_look():
    (volume,), (mount,) = revision(render())["spec"]["volumes"], container(render())["volumeMounts"]
    name = only(parse(run(RENDER_JOB).stdout), "ConfigMap")["metadata"]["name"]
    assert volume == {"name": mount["name"], "configMap": {"name": name, "optional": True}}
    assert {"name": "USHER_KINDS_DIR", "value": mount["mountPath"]} in container(render())["env"]


def test_the_overlay_for_chosen_namespaces_narrows_a_described_kind(tmp_path):
    overlay = shutil.copytree(DEFAULT, tmp_path / "knative") / "overlays/chosen-namespaces"
    (overlay / "kinds.yaml").write_text(run(RENDER_JOB).stdout)
    kustomization = overlay / "kustomization.yaml"
    kustomization.write_text(
        kustomization.read_text().replace("resources:\n", "resources:\n  - kinds.yaml\n")
    )

    specs = {(each["kind"], each["metadata"]["name"]): each.get("spec") for each in render(overlay)}

    chosen = specs["ApiServerSource", "renderjobs-example-com"]["namespaceSelector"]
    binding = "ValidatingAdmissionPolicyBinding"
    assert chosen["matchExpressions"][0]["values"] == ["analytics", "research"]
    assert (
        specs[binding, "usher-hold-renderjobs-example-com"]["matchResources"]["namespaceSelector"] == chosen
    )
    assert "matchResources" not in specs[binding, "usher-keep-kinds"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_gives_the_same_manifests(tmp_path, encoding):
    (file := tmp_path / "kind.txt").write_text(RENDER_JOB.read_text(), encoding, newline="\r\n")
    assert run(file).stdout == run(RENDER_JOB).stdout != ""


def test_two_descriptions_of_one_resource_print_nothing(tmp_path):
    result = run(RENDER_JOB, shutil.copy(RENDER_JOB, tmp_path))
    assert (result.exit_code, result.stdout) == (1, "")
    assert "describes renderjobs.example.com too" in result.stderr


def start_function(sandbox, folder):
    script = (
        "import sys, usher_functions.main; print([m for m in sys.modules if 'cel_' in m or 'described' in m])"
    )
    environment = {"KUBECONFIG": str(sandbox.kubeconfig), "USHER_KINDS_DIR": str(folder)}
    return subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)


def test_a_cold_start_with_the_empty_mount_imports_nothing_for_descriptions(sandbox, tmp_path):
    (tmp_path / "..data").mkdir()
    assert start_function(sandbox, tmp_path).stdout == "[]\n"


def test_a_bad_description_stops_the_start(sandbox, tmp_path):
    (tmp_path / "bad.yaml").write_text(RENDER_JOB.read_text().replace("effect:", "efect:"))
    result = start_function(sandbox, tmp_path)
    assert result.returncode == 1
    assert "bad.yaml: hold.efect: no such field" in result.stdout + result.stderr
