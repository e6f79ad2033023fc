"""`usher demo`, which plays Kueue, Spark, its operator and the kubelet itself."""

import re

from click.testing import CliRunner

from usher_cli.commands.demo import narrator, objects
from usher_cli.main import usher

TIMELINE = (
    "lines marked * are scripted writes",
    "nightly is Pending in queue analytics, priority 100 (low)",
    "2 x executor (1 CPU, 4505Mi)",
    "backfill is Pending",
    "Warning WorkloadPriorityClassNotFound",
    "fraud is Pending in queue analytics, priority 500 (urgnet)",
    "priority 100 (low) -> 1000 (high), same Workload",
    "nightly is Running: spec.suspend is false",
    "its Workload is Finished (Succeeded)",
    "etl: 1 to 50 executors",
    "1 x executor",
    "1 guaranteed, 0 extra, 3 waiting",
    "a block for 1 extra executor, at priority 54",
    "at priority 53: lower, since the job holds more",
    "at priority 52",
    "1 guaranteed, 3 extra, 0 waiting",
    "2 blocks keep quota until they are gone",
    "adhoc is Running",
    "etl is still Running: spec.suspend stayed false",
    "1 guaranteed, 1 extra, 0 waiting",
    "1 guaranteed, 0 extra, 0 waiting",
)


def test_shows_every_step_whatever_the_users_environment_says(monkeypatch, tmp_path):
    (tmp_path / "kubeconfig").write_text("not a kubeconfig")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    monkeypatch.setenv("USHER_NAMESPACES", "elsewhere")
    result = CliRunner().invoke(usher, ["demo"])
    assert result.exit_code == 0, result.output
    assert re.search(".*".join(map(re.escape, TIMELINE)), result.stdout, re.DOTALL), result.stdout


def test_fails_when_a_step_does_not_happen(monkeypatch):
    monkeypatch.setattr(narrator, "TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(objects.names, "QUEUE_LABEL", "example.com/not-a-queue")
    result = CliRunner().invoke(usher, ["demo"])
    assert result.exit_code == 1
    assert "nightly was not queued at priority 100 (low)" in result.stderr
    assert "Pending" not in result.stdout
