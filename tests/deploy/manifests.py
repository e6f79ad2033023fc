"""Renders the shipped kustomizations, with the same kubectl as the sandbox."""

import shutil
import subprocess
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from usher_cli.sandbox.binaries import find_binaries

ROOT = Path(__file__).parents[2]
DEFAULT = ROOT / "deploy" / "knative"


@cache
def kubectl():
    return find_binaries(print).kubectl


@cache
def render(folder=DEFAULT):
    return parse(subprocess.check_output([kubectl(), "kustomize", folder], text=True))


@cache
def everything():
    """The base with every operator's component, and fair sharing."""
    with TemporaryDirectory() as scratch:
        root = shutil.copytree(DEFAULT, Path(scratch) / "knative")
        with (root / "kustomization.yaml").open("a") as kustomization:
            kustomization.write("  - components/kubeflow-spark\n  - components/fair-sharing\n")
        return render(root)


def example(name):
    return yaml.safe_load((ROOT / "examples" / f"{name}.yaml").read_text())


def run_of(schedule):
    """The SparkApplication that Kubeflow's operator creates when a ScheduledSparkApplication is due."""
    return schedule | {"kind": "SparkApplication", "spec": schedule["spec"]["template"]}


def parse(text):
    return list(yaml.load_all(text, yaml.CSafeLoader))


def of_kind(manifests, *kinds):
    return [manifest for manifest in manifests if manifest["kind"] in kinds]


def only(manifests, kind):
    (manifest,) = of_kind(manifests, kind)
    return manifest


def revision(manifests):
    return only(manifests, "Service")["spec"]["template"]


def container(manifests):
    (function,) = revision(manifests)["spec"]["containers"]
    return function
