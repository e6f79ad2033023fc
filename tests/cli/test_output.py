"""What the tools print for programs, and beside that on a terminal."""

import subprocess
import sys

import pytest

from usher_cli.console import progress
from usher_cli.console.output import documents, dump
from usher_core.model.yaml_loader import load


def test_yaml_output_is_read_back_as_the_same_text():
    value = {"y": ["y", "n", "1e3", "0o17", "10:30", "", "plain", 1, True]}
    assert [load(text) for text in (dump(value, "yaml"), documents([value]))] == [value, value]


@pytest.mark.parametrize(
    ("is_terminal", "after_seconds", "is_shown"), [(True, 0, True), (False, 0, False), (True, 3600, False)]
)
def test_only_long_work_on_a_terminal_shows_progress(
    ns, capsys, monkeypatch, is_terminal, after_seconds, is_shown
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setattr(progress, "AFTER_SECONDS", after_seconds)
    with progress.showing_reads(ns.admin):
        ns.workloads()
    shown = "\r\x1b[KReading workloads.kueue.x-k8s.io: 1 request\r\x1b[K"
    assert capsys.readouterr() == ("", shown * is_shown)


def test_help_imports_no_command():
    script = "from usher_cli.main import usher; usher(['--help'], standalone_mode=False)"
    script += "; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert ("usher_cli.main" in loaded, {"usher_cli.commands", "pydantic"} & {*loaded}) == (True, set())
