"""Default queues, required queueing and Spark's own pods, beside a Kueue that queues plain pods too."""

import pytest

from tests.conformance.kubeflow.real_spark import installed_spark
from tests.conformance.namespaces.runtime import RealOrPlayedSpark
from tests.conformance.namespaces.tenant import Tenant, install_for_namespaces, judged_namespace
from tests.conformance.waiting import Wait
from tests.harness.drivers import DriverPods


@pytest.fixture(scope="session")
def runtime(tmp_path_factory):
    return RealOrPlayedSpark(installed_spark(), tmp_path_factory.mktemp("played"))


@pytest.fixture(scope="session")
def installation(runtime):
    with install_for_namespaces(runtime) as installed:
        yield installed


@pytest.fixture
def jobs():
    return DriverPods()


@pytest.fixture
def ns(installation, jobs):
    with judged_namespace(installation, jobs) as ns:
        yield ns


@pytest.fixture
def wait(ns, installation):
    return Wait(ns, installation, patience_seconds=180)


@pytest.fixture
def tenant(ns, wait, runtime, tmp_path):
    with Tenant(ns, wait, runtime, tmp_path) as tenant:
        yield tenant
