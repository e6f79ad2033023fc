"""`usher usage` and `usher top`, and what `list` and `explain` say that a job holds. Kueue is scripted."""

import csv
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.cli.asking import ask, explained, queues, tenant
from tests.harness.usage import Clock, admitted
from usher_cli.sandbox.process import poll
from usher_core.model import names
from usher_core.model.resources import CLUSTER_QUEUES, Ref


@pytest.fixture
def clock(monkeypatch):
    return Clock(monkeypatch)


@pytest.fixture
def cluster(ns, steps, clock):
    """`old` ran for an hour, a day ago. `job` has run for two hours, the last with an extra. `next` waits."""
    ns.flavor("any")
    ns.queue(["any"], cpu=2)
    steps.running("old", admission=admitted(clock, driver=1, executor=2))
    clock.advance(3600)
    steps.operator.stop("old", "succeeded")
    steps.reconcile("old")
    clock.advance(86400)
    steps.with_driver(admission=admitted(clock, driver=1, executor=1))
    clock.advance(3600)
    _, extra = steps.spark.request(2)
    steps.kueue.admit(extra, **admitted(clock, executor=1))
    steps.usher.notify(ns.workload(extra))
    clock.advance(3600)
    steps.queued("next")
    for name, team in (("old", "007"), ("job", "search")):
        ns.admin.patch(ns.ref(name), {"metadata": {"labels": {"team": team}}}, None)
    assert poll(lambda: '"search"' in ask(ns, "usage", "--by=label", "--label=team", "-o=csv").stdout, 10)


def figures(ns, *args, key, user=None):
    result = ask(ns, "usage", *args, "-o", "json", user=user)
    return {row[key]: (row["guaranteed"], row["extra"]) for row in json.loads(result.stdout)["items"]}


@pytest.mark.usefixtures("cluster")
def test_usage_is_added_up_in_each_way(ns):
    assert figures(ns, key="name") == {"old": (10800, 0), "job": (14400, 3600)}
    assert figures(ns, "--by", "namespace", key="namespace") == {ns.name: (25200, 3600)}
    assert figures(ns, "--by", "queue", key="clusterQueue") == {"shared": (25200, 3600)}
    assert figures(ns, "--by", "label", "--label", "absent", key="label") == {"": (25200, 3600)}
    assert figures(ns, "--since", "1d", key="name") == {"job": (14400, 3600)}

    table = ask(ns, "usage", "--by", "label", "--label", "team", "--since", "2000-01-31")
    assert table.stdout == (
        "LABEL    FLAVOR   RESOURCE   GUARANTEED   EXTRA   TOTAL   UNIT\n"
        "007      any      cpu        3.00         0.00    3.00    hours\n"
        "search   any      cpu        4.00         1.00    5.00    hours\n"
    )
    assert "deleted are left out" in table.stderr
    assert "also the 1 job that began before" in ask(ns, "usage", "--since", "1h").stderr

    # A tenant who may not list Workloads has only the records on the jobs.
    user = tenant(ns)
    assert figures(ns, key="name", user=user) == {"old": (10800, 0)}
    assert "you may not list workloads.kueue.x-k8s.io" in ask(ns, "usage", user=user).stderr


@pytest.mark.usefixtures("cluster")
def test_text_stays_text_in_a_spreadsheet(ns):
    record = ns.job("old")["metadata"]["annotations"][names.USAGE_KEY].replace(" any ", " =1+1 ")
    ns.admin.patch(ns.ref("old"), {"metadata": {"annotations": {names.USAGE_KEY: record}}}, None)
    ns.admin.delete(ns.workload_ref("old"), None)

    def rows():
        printed = ask(ns, "usage", "--by", "label", "--label", "team", "-o", "csv").stdout
        return list(csv.reader(printed.splitlines(), quoting=csv.QUOTE_NONNUMERIC))

    assert poll(lambda: rows()[1] == ["'007", "'=1+1", "cpu", 10800, 0, 10800], 10), rows()
    assert rows()[0] == ["label", "flavor", "resource", "guaranteed", "extra", "total"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--since", "2027"], "is no time"),
        (["--since", "-3h"], "is no time"),
        (["--since", "yesterday"], "is no time"),
        (["--since", "99999999999d"], "is no time"),
        (["--by", "label"], "--by label --label team"),
        (["--label", "team"], "--by label --label team"),
    ],
)
def test_bad_options_are_named(ns, args, words):
    result = ask(ns, "usage", *args)
    assert (result.exit_code, words in result.stderr) == (2, True), result.stderr


@pytest.mark.usefixtures("cluster")
def test_list_explain_and_top_show_guarantee_and_extras_together(ns):
    listed = {
        each["name"]: each["holds"] for each in json.loads(ask(ns, "list", "-o", "json").stdout)["items"]
    }
    assert listed == {"job": {"cpu": "3"}, "next": {}, "old": {}}
    assert " cpu=3 " in next(line for line in ask(ns, "list").stdout.splitlines() if "/job " in line)
    assert explained(ns)["holds"] == {"cpu": "3"}
    assert "Holds:   cpu=3\n" in ask(ns, "explain", "sparkapp/job").stdout

    printed = ask(ns, "top").stdout
    assert "\x1b" not in printed
    lines = [" ".join(line.replace(ns.name, "team").split()) for line in printed.splitlines()]
    assert "SparkApplication team/job 0 cpu=3 1 -" in lines
    assert "SparkApplication team/next 0 - - cpu=3,memory=4224Mi" in lines
    assert "Left out by --limit: 1 holding job and 1 waiting job." in ask(ns, "top", "--limit", "0").stdout


@pytest.fixture
def pool(ns, steps):
    """Job `job` holds 6 CPUs of a ClusterQueue of 4, and other namespaces hold 2 more."""
    queues(ns, reserved=8, flavors={"any": {"nominalQuota": 4, "borrowingLimit": 10}}, cohortName="all")
    steps.queued()
    assignment = {"name": "driver", "count": 1, "flavors": {"cpu": "any"}, "resourceUsage": {"cpu": "6"}}
    admission = {"clusterQueue": "pool", "podSetAssignments": [assignment, {"name": "executor", "count": 2}]}
    steps.kueue.write("job", [("QuotaReserved", True, "QuotaReserved")], {"admission": admission})


@pytest.mark.usefixtures("pool")
def test_top_draws_nominal_and_borrowed_quota_and_tells_a_tenant_what_is_hidden(ns):
    assert poll(lambda: "6 of 4" in ask(ns, "top", "-A").stdout, 10)
    (everywhere,) = (
        each for each in ask(ns, "top", "-A").stdout.split("\n\n") if "ClusterQueue pool" in each
    )
    assert everywhere.splitlines()[:3] == [
        "ClusterQueue pool, in cohort all",
        "  cpu on any     ####################++++++++++  6 of 4, 2 borrowed of at most 10",
        "  memory on any  ..............................  0 of 64Gi",
    ]
    assert "Kueue also counts cpu=2, for jobs that are not shown." in ask(ns, "top").stdout
    printed = ask(ns, "top", "-A", user=tenant(ns, "workloads", "localqueues")).stdout
    assert printed.splitlines()[:2] == ["ClusterQueue pool", "  cpu on any  6 held by these jobs"]
    assert f"Only the jobs of {ns.name} are shown" in printed
    assert "Ask for usher-view-queues" in printed


@pytest.mark.usefixtures("pool")
def test_top_watches_on_a_terminal_until_interrupted(ns):
    reader, writer = pty.openpty()
    os.set_blocking(reader, False)
    command = [Path(sys.executable).with_name("usher"), "top", "--watch", "-n", ns.name]
    variables = {
        "KUBECONFIG": str(ns.sandbox.kubeconfig),
        "TERM": "xterm",
        "LANG": "C.UTF-8",
        "COLUMNS": "120",
    }
    shown = bytearray()

    def shows(text):
        with open(reader, "rb", closefd=False) as terminal:
            shown.extend(terminal.read() or b"")
        return text.encode() in shown

    with subprocess.Popen(command, env=variables, stdout=writer) as process:
        try:
            assert poll(lambda: shows("▓") and shows("8 of 4"), 60), shown
            (group,) = ns.admin.get(Ref(CLUSTER_QUEUES, "", "pool"))["spec"]["resourceGroups"]
            group["flavors"][0]["resources"][0]["nominalQuota"] = 7
            ns.admin.patch(Ref(CLUSTER_QUEUES, "", "pool"), {"spec": {"resourceGroups": [group]}}, None)
            assert poll(lambda: shows("8 of 7"), 60), shown
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 0
    os.close(reader), os.close(writer)
