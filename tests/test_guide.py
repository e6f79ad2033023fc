"""Follows the tutorial and the guide to other kinds as a reader would.

Each command must succeed, and print the lines shown, in that order. `...` stands for any text.
"""

import os
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.conftest import ROOT
from tests.harness.jobs.render_job import DESCRIPTION
from usher_cli.sandbox.binaries import find_binaries
from usher_core.kinds.described import Description

TUTORIAL, OTHER_KINDS = ((ROOT / f"docs/{page}.md").read_text() for page in ("tutorial", "other-kinds"))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def shows(printed, line):
    """Return whether the line comes among the printed ones, which it uses up."""
    pattern = ".*".join(map(re.escape, line.split("...")))
    return line == "..." or any(re.fullmatch(pattern, each) for each in printed)


class Terminals(ExitStack):
    def __init__(self, home):
        super().__init__()
        programs = (
            Path(sys.executable).parent,
            Path(find_binaries(print).kubectl).parent,
            os.environ["PATH"],
        )
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("USHER_", "KUBERNETES_"))}
        # Until the sandbox prints its own, no command may find a real cluster.
        own = {"KUBECONFIG": str(home / "none"), "KUBECACHEDIR": str(home), "KUBERC": "off"}
        self.env = inherited | own | {"PATH": os.pathsep.join(map(str, programs))}

    def follow(self, page):
        steps = re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.MULTILINE)[1:]
        for command, *shown in map(str.splitlines, steps):
            printed = self.type(command)
            lines = iter(printed.splitlines())
            assert [line for line in shown if not shows(lines, line)] == [], f"{command}\n{printed}"

    def type(self, command):
        """Returns what it prints, if it ends by itself."""
        if command.startswith("export "):
            name, _, value = shlex.split(command)[1].partition("=")
            self.env[name] = value
        elif command.startswith("usher sandbox"):
            self.type(self._leave_running(command, subprocess.PIPE).stdout.readline())
        elif command.startswith("usher serve"):
            self._leave_running(command, None)
        else:
            done = subprocess.run(
                command, shell=True, cwd=ROOT, env=self.env, capture_output=True, text=True, timeout=120
            )
            assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
            return done.stdout
        return ""

    def _leave_running(self, command, stdout):
        process = subprocess.Popen(shlex.split(command), cwd=ROOT, env=self.env, stdout=stdout, text=True)
        self.enter_context(process)
        self.callback(process.terminate)
        return process


def test_the_tutorial_queues_preempts_and_explains(tmp_path):
    with Terminals(tmp_path) as terminals:
        terminals.follow(TUTORIAL)
        assert "has room for it" in terminals.type("usher explain sparkapp/nightly")


def test_the_guide_takes_a_job_from_its_description_to_its_end(tmp_path):
    with Terminals(tmp_path) as terminals:
        terminals.follow(OTHER_KINDS)
        assert terminals.type("kubectl get renderjob/teapot -o jsonpath={.spec.paused}") == ""


def test_the_description_on_the_page_is_the_one_in_the_examples():
    assert blocks(OTHER_KINDS, "yaml") == [DESCRIPTION.read_text()]


def test_the_reference_names_every_field():
    schema = Description.model_json_schema()
    fields = {field for part in (schema, *schema["$defs"].values()) for field in part.get("properties", ())}
    assert fields - set(re.findall(r"(\w+)[`.]", OTHER_KINDS.partition("## Reference")[2])) == set()
