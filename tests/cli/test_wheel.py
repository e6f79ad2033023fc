"""The wheel holds everything that the commands need outside the checkout."""

import os
import re
import socket
import subprocess
import sys
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest
import urllib3
from hatchling.builders.wheel import WheelBuilder

from usher_cli.commands.install.choices import Choices
from usher_cli.commands.install.manifests import manifests
from usher_cli.main import COMMANDS
from usher_cli.sandbox.process import Process, poll
from usher_core.kinds import BUILT_IN

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    directory = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(directory), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(directory / "site")
    return directory / "site"


def files_under(package):
    files = (Path(folder, name) for folder, _, names in os.walk(package, followlinks=True) for name in names)
    return {path.relative_to(package) for path in files if "__pycache__" not in path.parts}


@pytest.mark.parametrize("package", ["core/usher_core", "functions/usher_functions", "cli/usher_cli"])
def test_every_module_and_data_file_is_shipped(unpacked, package):
    assert files_under(unpacked / Path(package).name) == files_under(ROOT / package) != set()


def test_the_installed_command_loads_every_subcommand(unpacked):
    script = (
        "import sys; from importlib.metadata import Distribution; from pathlib import Path\n"
        "(entry,) = Distribution.at(next(Path().glob('*.dist-info'))).entry_points.select(name='usher')\n"
        "usher = entry.load(); print(sys.modules['usher_cli'].__file__)\n"
        "assert all(usher.get_command(None, name) for name in usher.list_commands(None)); usher(['--help'])"
    )
    environment = {**os.environ, "PYTHONPATH": str(unpacked), "PYTHONDONTWRITEBYTECODE": "1"}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=unpacked, env=environment, text=True)
    assert output.startswith(str(unpacked))
    assert all(f"\n  {command} " in output for command in COMMANDS)


def test_the_installed_package_has_the_manifests(unpacked):
    script = (
        "from usher_cli.commands.install.manifests import Choices, manifests\n"
        "from usher_core.kinds import BUILT_IN\n"
        "print(manifests(Choices('image', BUILT_IN, fair_sharing=True, mutating_version='v1')))"
    )
    environment = {"PYTHONPATH": str(unpacked), "PYTHONDONTWRITEBYTECODE": "1"}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=unpacked, env=environment, text=True)
    assert output == f"{manifests(Choices('image', BUILT_IN, fair_sharing=True, mutating_version='v1'))}\n"


def test_the_manuals_functions_framework_command_serves_from_the_wheel(unpacked, sandbox, tmp_path):
    manual = (ROOT / "docs/running-locally.md").read_text()
    (command,) = re.findall(r"^(functions-framework --source .*?)\n```", manual, re.MULTILINE | re.DOTALL)
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    environment = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
        "PYTHONPATH": str(unpacked),
        "PYTHONDONTWRITEBYTECODE": "1",
        "KUBECONFIG": str(sandbox.kubeconfig),
        "PORT": str(port),
    }

    def status():
        with suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("POST", f"http://127.0.0.1:{port}", body="no event", retries=False).status
        return None

    with Process(
        "functions", ["sh", "-c", f"exec {command}"], tmp_path / "log", env=environment, cwd=tmp_path
    ):
        assert poll(lambda: status() == 400, 30), (tmp_path / "log").read_text()
