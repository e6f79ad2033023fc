"""What the commands have in common with kubectl."""

import os
import re
import subprocess
import sys

import click
import pytest
import yaml
from click.testing import CliRunner

from tests.cli.asking import ask, queues
from tests.conftest import ROOT
from tests.harness.jobs.kubeflow_application import KubeflowApplications
from usher_cli.console import output
from usher_cli.inspection import targets
from usher_cli.main import kubectl_complete, subcommands_first, usher
from usher_core.kinds import installed_kinds
from usher_core.model.resources import Ref, Resource


@pytest.fixture
def any_sandbox(sandbox):
    return sandbox


@pytest.mark.parametrize(
    ("given", "moved"),
    [
        ("-n a list", "list -n a"),
        ("-n list --context=c -A list -n b", "list -n list --context=c -A -n b"),
        ("-na -oyaml explain x/y", "explain -na -oyaml x/y"),
        ("--context x kind check a", "kind check --context x a"),
        ("--context x kind --kubeconfig k check a", "kind check --context x --kubeconfig k a"),
        ("-Ao json list", "list -Ao json"),
        ("-n=a list -o=json -- -n=b", "list -na -ojson -- -n=b"),
        ("--context x --help", "--help"),
        ("--context x kind --help", "kind --help"),
        ("--context x lsit", "lsit"),
        ("--version", "--version"),
        ("-n", "-n"),
    ],
)
def test_flags_may_come_before_the_subcommand(given, moved):
    assert subcommands_first(click.Context(usher), given.split()) == moved.split()


def leaves(command=usher, path=()):
    if not isinstance(command, click.Group):
        return {path: command}
    children = {name: command.get_command(None, name) for name in command.list_commands(None)}
    return {k: v for name, child in children.items() for k, v in leaves(child, (*path, name)).items()}


def test_each_command_takes_its_common_flags_in_every_position():
    common = {"-n", "-A", "-o", "--context", "--kubeconfig"}
    taken = {(f, path) for path, c in leaves().items() for p in c.params for f in common & set(p.opts)}
    assert {flag for flag, _ in taken} == common
    for flag, path in taken:
        given = [flag] if flag == "-A" else [flag, "x"]
        for at in range(len(path) + 1):
            result = CliRunner().invoke(usher, [*path[:at], *given, *path[at:], "--help"])
            assert (result.exit_code, f"usher {' '.join(path)} " in result.stdout) == (0, True), result.output


def test_advice_names_kueues_workloads_in_full():
    """Kubernetes has Workloads of its own, which kubectl would show instead."""
    files = [*(ROOT / "cli").rglob("*.py"), *(ROOT / "docs").glob("*.md")]
    short = re.compile(r"kubectl [^`\n|]*[ ,](workloads?|wl)\b(?!\.kueue\.x-k8s\.io)")
    assert [found[0] for file in files for found in short.finditer(file.read_text())] == []


def test_every_spelling_of_a_kind_finds_the_application(ns):
    ns.submit()
    spellings = ["SparkApplication", "sparkapplications", "SPARKAPP", "sparkapp.spark.apache.org"]
    spellings += ["sparkapplications.v1.spark.apache.org", "sparkapplication.spark"]
    words = [*([f"{kind}/job"] for kind in spellings), ["sparkapp", "job"]]
    assert [ask(ns, "explain", *target).exit_code for target in words] == [0] * len(words)


MISTAKES = {
    "job": (2, "KIND/NAME"),
    "sparkapp/a/b": (2, "KIND/NAME"),
    "sparkapp/..": (2, "cannot be the name"),
    "deployment/job": (2, "It knows sparkapplication.spark.apache.org"),
    "sparkapp/jbo": (1, "Did you mean 'job'?"),
    "sparkapp.sparkoperator.k8s.io/job": (1, "There is no SparkApplication 'job'"),
}


@pytest.mark.parametrize("target", MISTAKES)
def test_a_mistake_is_named(ns, target):
    ns.submit()
    result, (code, words) = ask(ns, "explain", target), MISTAKES[target]
    assert (result.exit_code, words in result.stderr) == (code, True)


def test_two_kinds_are_ambiguous_only_when_both_have_the_name(ns):
    ns.submit()
    other = KubeflowApplications()
    ns.create(other.kind.resource, "job", spec=other.spec(1))
    assert "or sparkapplication.sparkoperator.k8s.io/job" in ask(ns, "explain", "sparkapp/job").stderr
    ns.delete()
    answer = yaml.safe_load(ask(ns, "explain", "sparkapp/job", "-o", "yaml").stdout)
    ns.admin.delete(Ref(other.kind.resource, ns.name, "job"), None)
    assert answer["apiVersion"] == other.kind.resource.api_version


def test_a_kind_whose_crd_is_absent_is_passed_over(ns, steps, monkeypatch):
    class Uninstalled(type(ns.kind)):
        resource = Resource("absent.example", "v1", "SparkApplication", "sparkapplications")

    for module in (targets.__name__, "usher_cli.commands.list.command"):
        monkeypatch.setattr(f"{module}.queued_kinds", lambda: (Uninstalled(), *installed_kinds()))
    steps.queued()
    results = [ask(ns, "list"), ask(ns, "explain", "sparkapplication/job")]
    assert [(r.exit_code, r.stderr, "Pending" in r.stdout) for r in results] == [(0, "", True)] * 2


@pytest.fixture
def kubeconfig(ns, tmp_path):
    """Its context `ours`, which is not the current one, names the test's namespace."""
    config = yaml.safe_load(ns.sandbox.kubeconfig.read_text())
    context = {**config["contexts"][0]["context"], "namespace": ns.name}
    config["contexts"].append({"name": "ours", "context": context})
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    return str(tmp_path / "config")


def test_a_context_before_a_nested_subcommand_is_used(kubeconfig):
    def check(context):
        flags = ["--context", context, "kind", "--kubeconfig", kubeconfig]
        return CliRunner().invoke(
            usher, [*flags, "check", str(ROOT / "examples/guide/kinds/render-job.yaml")]
        )

    assert "renderjobs" in check("ours").stdout
    assert "no context 'theirs'" in check("theirs").stderr


def test_the_context_gives_the_namespace(steps, kubeconfig):
    steps.queued("mine")
    run = CliRunner(env={"KUBECONFIG": kubeconfig}).invoke
    assert "/mine" in run(usher, ["list", "--context", "ours"]).stdout
    assert "/mine" not in run(usher, ["list"]).stdout


@pytest.mark.parametrize(
    ("words", "candidates"),
    [
        (["expl"], ["explain"]),
        (["explain", "sparkc"], ["sparkcluster.spark.apache.org"]),
        (["explain", "sparkapp/r"], ["sparkapp/report"]),
        (["wait", "sparkapp", ""], ["report"]),
        (["wait", "nothing/"], []),
    ],
)
def test_kubectl_gets_completions(ns, kubeconfig, monkeypatch, capsys, words, candidates):
    ns.submit("report")
    flags = ["--kubeconfig", kubeconfig, "--context", "ours"] if len(words) > 1 else []
    monkeypatch.setattr(sys, "argv", ["kubectl_complete-usher", *flags, *words])
    kubectl_complete()
    assert capsys.readouterr().out.split() == [*candidates, ":4"]


def test_the_tools_only_read_even_where_usher_would_write(ns, kueue, steps):
    queues(ns)
    ns.submit("unseen")
    steps.queued()
    kueue.admit()
    user = f"admin-of-{ns.name}"
    flags = [
        "--kubeconfig",
        str(ns.sandbox.kubeconfig_for(user, ["system:masters"])),
        "-n",
        ns.name,
    ]
    mark = ns.sandbox.audit_mark()
    commands = ["explain sparkapp/unseen", "explain sparkapp/job", "list", "wait sparkapp/job --timeout 1s"]
    assert [CliRunner().invoke(usher, [*flags, *c.split()]).exit_code for c in commands] == [0, 0, 0, 7]
    assert {request.verb for request in ns.sandbox.requests(user, mark)} == {"get", "list", "watch"}


def test_the_plugin_is_quiet_about_a_broken_pipe(ns, steps):
    steps.queued()
    reader, writer = os.pipe()
    os.close(reader)
    script = "from usher_cli.main import kubectl_usher; kubectl_usher()"
    command = [sys.executable, "-c", script, "list", "-A", "--kubeconfig", ns.sandbox.kubeconfig]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert (result.returncode, result.stderr) == (1, "")


def test_no_color_is_honoured(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", "")
    assert output.bad("x") == "\x1b[31mx\x1b[0m"
    monkeypatch.setenv("NO_COLOR", "1")
    assert output.bad("x") == "x"
