"""Airflow's real SparkKubernetesOperator, Kubeflow's real operator, and real Spark."""

import json
import time
from pathlib import Path

import pytest

from tests.conformance.installation import program
from tests.conformance.kubeflow.real_spark import version_of
from tests.conformance.live_world import granted
from tests.conformance.namespaces.primes import ANSWER, SCRIPT, let_it_finish
from tests.harness.jobs import KubeflowApplications
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.resources import Ref

APPLICATIONS = KubeflowApplications.kind.resource
TASK = Path(__file__).with_name("airflow_task.py").absolute()
DRIVER = "job-driver"
# Airflow looks every 10 seconds.
WAIT_SECONDS = 60


@pytest.fixture(scope="session")
def airflow_python():
    return program("USHER_AIRFLOW_PYTHON", "Airflow").absolute()


def run_task(world, python):
    small = {"cores": 1, "memory": "512m"}
    spec = {
        "type": "Python",
        "mode": "cluster",
        "image": "spark",
        "sparkVersion": version_of(world.runtime.real),
        "mainApplicationFile": f"local://{SCRIPT}",
        "arguments": [str(world.directory)],
        "driver": small,
        "executor": small | {"instances": 1},
    }
    file = world.directory / "application.json"
    file.write_text(
        json.dumps({"apiVersion": APPLICATIONS.api_version, "kind": APPLICATIONS.kind, "spec": spec})
    )
    env = {
        "HOME": str(world.directory),
        "AIRFLOW_HOME": str(world.directory / "airflow"),
        "AIRFLOW_CONN_KUBERNETES_DEFAULT": json.dumps({"conn_type": "kubernetes"}),
        "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "false",
        "AIRFLOW__OPENLINEAGE__DISABLED": "true",
        "OTEL_SDK_DISABLED": "true",
        "SCARF_ANALYTICS": "false",
        "DO_NOT_TRACK": "1",
    }
    return world.run("airflow", [python, "-I", TASK, world.namespace, file], env)


def test_a_task_waits_a_minute_for_quota_and_then_succeeds(airflow_python, world):
    world.default_queue(cpus=1, labels={names.HOLD_LABEL: names.HOLD_PODS})
    task = run_task(world, airflow_python)
    world.until(lambda: world.job(DRIVER), DRIVER)
    world.waits_for_quota(DRIVER)
    time.sleep(WAIT_SECONDS)
    task.check()
    assert world.suspended(DRIVER)
    assert "submitted but not yet started" in task.log.read_text()

    world.set_quota(2)
    let_it_finish(world, task)
    world.finishes(DRIVER)
    assert ANSWER in world.log(DRIVER)
    assert [granted(workload) for workload in world.workloads()] == [{"driver": 1, "executor": 1}]

    ref = Ref(APPLICATIONS, world.namespace, "job")
    world.until(lambda: dig(world.admin.get(ref), "status", "applicationState", "state") == "COMPLETED")
    metadata = world.admin.get(ref)["metadata"]
    assert (metadata["generation"], dig(metadata, "labels", names.QUEUE_LABEL)) == (1, None)
