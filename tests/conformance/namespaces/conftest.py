"""Default queues, required queueing and Spark's own pods, beside a Kueue that queues plain pods too."""

import pytest

from tests.conformance.kubeflow.operator_world import install_with_operator
from tests.conformance.kubeflow.real_spark import installed_spark
from tests.conformance.namespaces.namespace_world import NamespaceWorld
from tests.conformance.namespaces.runtime import RealOrPlayedSpark
from tests.deploy.manifests import DEFAULT
from tests.deploy.spark_pods import kueue_claims, shipped, spark_submit
from tests.harness.drivers import DriverPods

# Those of Kueue's shipped configuration that need no CRD.
FRAMEWORKS = ["batch/job", "pod", "deployment", "statefulset"]


@pytest.fixture(scope="session")
def runtime(tmp_path_factory):
    return RealOrPlayedSpark(installed_spark(), tmp_path_factory.mktemp("played"))


@pytest.fixture(scope="session")
def namespace_installation(runtime):
    default_queue = shipped(*DEFAULT.glob("components/default-queue/*/policy.yaml"))
    with install_with_operator(runtime, frameworks=FRAMEWORKS) as installed:
        installed.sandbox.apply([*default_queue, *kueue_claims(), *spark_submit()])
        yield installed


@pytest.fixture
def jobs():
    return DriverPods()


@pytest.fixture
def world(namespace_installation, runtime, jobs, tmp_path):
    with NamespaceWorld(namespace_installation, jobs, runtime, tmp_path) as world:
        yield world
        world.check_promises()
