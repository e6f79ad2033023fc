"""Real Kueue, real Spark and Kubeflow's real operator. Each test has an installation of its own."""

import shutil
from dataclasses import replace

import pytest

from tests.conformance.kubeflow.real_spark import installed_spark, second_spark
from tests.conformance.namespaces.tenant import Tenant, install_for_namespaces, judged_namespace
from tests.conformance.preemption.separate_hosts import SparkOnSeparateHosts
from tests.conformance.preemption.shuffle import OPERATOR, Newcomers, Shuffle
from tests.conformance.waiting import Wait
from tests.harness.drivers import DriverPods
from tests.harness.jobs import KubeflowApplications


@pytest.fixture
def script():
    """Whether the image has the decommission script."""
    return False


@pytest.fixture
def runtime(spark, script):
    """`spark` is `installed` or `second`."""
    real = {"installed": installed_spark, "second": second_spark}[spark]()
    return SparkOnSeparateHosts(replace(real, decommission_script=script))


@pytest.fixture
def installation(runtime, tmp_path):
    """The pods' logs are kept in the test's folder."""
    with install_for_namespaces(runtime) as installed:
        yield installed
        if (logs := installed.sandbox.node.logs).exists():
            shutil.copytree(logs, tmp_path / "logs")


@pytest.fixture
def ns(installation, route):
    with judged_namespace(installation, KubeflowApplications() if route == OPERATOR else DriverPods()) as ns:
        yield ns


@pytest.fixture
def wait(ns, installation):
    return Wait(ns, installation, patience_seconds=300, pause_seconds=0.2)


@pytest.fixture
def shuffle(ns, wait, runtime, route, tmp_path):
    with Tenant(ns, wait, runtime, tmp_path) as tenant:
        yield Shuffle(ns, wait, tenant, route)


@pytest.fixture
def newcomers(ns, wait):
    return Newcomers(ns, wait)


@pytest.fixture
def report(shuffle, capsys):
    def print_line(text):
        with capsys.disabled():
            print(f"\n{shuffle}: {text}")

    return print_line
