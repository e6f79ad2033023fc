"""Runs Helm on the shipped chart, with none of the user's own settings."""

import json
import os
import shutil
import subprocess
from tempfile import TemporaryDirectory

import pytest

from tests.deploy.manifests import ROOT, parse

CHART = ROOT / "deploy/helm/usher"

needs_helm = pytest.mark.skipif(not shutil.which("helm"), reason="Helm is not on PATH; .ci/run installs it")


def helm(*arguments, values=None, kubeconfig=os.devnull, check=True):
    with TemporaryDirectory() as home:
        command = ["helm", *arguments, f"--kubeconfig={kubeconfig}", *(["--values=-"] if values else [])]
        variables = {"PATH": os.environ["PATH"], "HOME": home}
        result = subprocess.run(
            command, input=json.dumps(values), env=variables, capture_output=True, text=True
        )
    assert not (check and result.returncode), result.stderr
    return result


def template(values=None):
    return [each for each in parse(helm("template", "usher", CHART, values=values).stdout) if each]
