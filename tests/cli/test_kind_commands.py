"""The other commands, with a described kind. Tests play Kueue and the operator."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from tests.harness.jobs import RenderJobs
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from usher_cli.commands.record.redact import redact_any
from usher_cli.main import COMMANDS, usher
from usher_core.kinds.described import load
from usher_core.model.manifest import with_value
from usher_core.model.resources import PODS, Ref
from usher_functions.standalone.events import change_event

EXAMPLES = Path(__file__).parents[2] / "examples"
GUIDE = EXAMPLES / "guide"
SECRET = "hunter2"


def run(*arguments, folder=GUIDE / "kinds"):
    return CliRunner().invoke(usher, list(map(str, arguments)), env={"USHER_KINDS_DIR": str(folder)})


@pytest.mark.parametrize("command", sorted({*COMMANDS} - {"fair-sharing", "kind", "sandbox"}))
def test_a_bad_description_is_all_that_a_command_says(tmp_path, monkeypatch, command):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    text = (GUIDE / "kinds/render-job.yaml").read_text()
    (file := tmp_path / "bad.yaml").write_text(text.replace("effect:", "efect:"))

    result = run(command, folder=tmp_path)

    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.splitlines() == [
        f"Error: {file}: hold.effect: is required",
        f"{file}: hold.efect: no such field; check its spelling and indentation",
    ]


def test_help_does_not_load_cel():
    script = (
        "import sys, usher_cli.main as m; m.usher(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    assert "cel_expr" not in subprocess.check_output([sys.executable, "-c", script], env={}, text=True)


def test_a_hold_by_absence_has_a_field():
    field = RenderJobs(hold={"held": None, "released": True}).kind.suspend_field
    assert (field.path, field.suspended) == (("spec", "paused"), None)


def test_a_job_is_planned_listed_explained_and_waited_for(sandbox, tmp_path):
    description = yaml.safe_load((GUIDE / "kinds/render-job.yaml").read_text())
    description["pods"]["also"] = {"example.com/role": ["coordinator", "renderer"]}
    (tmp_path / "kind.yaml").write_text(yaml.safe_dump(description))
    with Namespace(sandbox, RenderJobs()) as ns:
        steps = Steps.of(ns)
        place = ("--kubeconfig", sandbox.kubeconfig, "-n", ns.name)
        steps.running("teapot")
        for pod in list(ns.admin.list(PODS, ns.name)):
            unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
            ns.admin.patch(Ref(PODS, ns.name, pod["metadata"]["name"]), unready, None, "status")

        assert "renderer" in run("plan", "-f", GUIDE / "job.yaml").stdout
        assert "teapot" in run("list", *place).stdout
        assert run("wait", "renderjob/teapot", "--for", "started", *place).exit_code == 0
        explained = " ".join(run("explain", "renderjob/teapot", *place, folder=tmp_path).stdout.split())
        assert "-l 'example.com/role in (coordinator,renderer),example.com/render-job=teapot'" in explained
        assert "teapot runs on" in run("uninstall", "--dry-run", *place).stdout
        refused = run("uninstall", *place, folder="")
        assert (refused.exit_code, len(ns.workloads())) == (1, 1)
        assert "Workloads for RenderJob" in refused.stderr


def test_a_capture_replays_with_a_relative_folder(tmp_path, monkeypatch):
    job = yaml.safe_load((GUIDE / "job.yaml").read_text())
    job["metadata"] |= {"namespace": "default", "uid": "u", "resourceVersion": "1"}
    del job["metadata"]["labels"]["kueue.x-k8s.io/priority-class"]
    event = change_event("test", "add", RenderJobs().kind.resource, job)
    (capture := tmp_path / "capture.jsonl").write_text(json.dumps(event) + "\n")
    monkeypatch.chdir(GUIDE)

    result = run("replay", capture, "--crds", "crd.yaml", folder="kinds")

    assert result.exit_code == 0
    assert "Queued" in result.stdout


@pytest.mark.parametrize("name", ["flink-deployment", "argo-workflow"])
def test_redaction_keeps_the_size_and_drops_copies_of_the_spec(monkeypatch, name):
    monkeypatch.setenv("USHER_KINDS_DIR", str(EXAMPLES / "kinds"))
    kind, job = (
        load(EXAMPLES / f"kinds/{name}.yaml"),
        yaml.safe_load((EXAMPLES / f"kinds/jobs/{name}.yaml").read_text()),
    )
    copy = json.dumps({"env": [{"name": "A", "value": SECRET}]})
    job["status"] = {"reconciliationStatus": {"lastReconciledSpec": copy}, "error": SECRET}

    redacted = redact_any(job)

    assert SECRET not in json.dumps(redacted)
    assert kind.observe(redacted) == kind.observe(job)
    assert sizes(kind, redacted) == sizes(kind, job)


def test_redaction_keeps_only_amounts_of_what_a_description_names(tmp_path, monkeypatch):
    description = yaml.safe_load((GUIDE / "kinds/render-job.yaml").read_text())
    description["podSets"][1]["count"] = "int(object.spec.conf['farm.width'])"
    description["podSets"].append({"name": "extra", "budget": "example.com/budget"})
    (tmp_path / "kind.yaml").write_text(yaml.safe_dump(description))
    monkeypatch.setenv("USHER_KINDS_DIR", str(tmp_path))
    job, budget = (
        yaml.safe_load((GUIDE / "job.yaml").read_text()),
        ("metadata", "annotations", "example.com/budget"),
    )
    job = with_value(job, ("spec", "conf"), {"farm.width": "7", "pin": "1234"})

    redacted = redact_any(with_value(job, budget, '{"cpu": "8"}'))

    assert redacted["spec"]["conf"] == {"farm.width": "7", "pin": "redacted"}
    assert redacted["metadata"]["annotations"] == {"example.com/budget": '{"cpu": "8"}'}
    assert SECRET not in json.dumps(redact_any(with_value(job, budget, json.dumps({"cpu": SECRET}))))


def sizes(kind, job):
    return [(p.count, [c["resources"] for c in p.template["spec"]["containers"]]) for p in kind.pod_sets(job)]
