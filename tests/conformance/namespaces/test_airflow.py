"""Airflow's real SparkKubernetesOperator, Kubeflow's real operator, and real Spark."""

import json
import time
from pathlib import Path

import pytest

from tests.conformance.installation import program
from tests.conformance.kubeflow.real_spark import version_of
from tests.conformance.live import granted
from tests.conformance.namespaces.primes import ANSWER, SCRIPT, let_it_finish
from tests.conformance.namespaces.tenant import default_queue, pod_log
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


def run_task(ns, tenant, python):
    small = {"cores": 1, "memory": "512m"}
    spec = {
        "type": "Python",
        "mode": "cluster",
        "image": "spark",
        "sparkVersion": version_of(tenant.runtime.real),
        "mainApplicationFile": f"local://{SCRIPT}",
        "arguments": [str(tenant.directory)],
        "driver": small,
        "executor": small | {"instances": 1},
    }
    file = tenant.directory / "application.json"
    file.write_text(
        json.dumps({"apiVersion": APPLICATIONS.api_version, "kind": APPLICATIONS.kind, "spec": spec})
    )
    env = {
        "HOME": str(tenant.directory),
        "AIRFLOW_HOME": str(tenant.directory / "airflow"),
        "AIRFLOW_CONN_KUBERNETES_DEFAULT": json.dumps({"conn_type": "kubernetes"}),
        "AIRFLOW__USAGE_DATA_COLLECTION__ENABLED": "false",
        "AIRFLOW__OPENLINEAGE__DISABLED": "true",
        "OTEL_SDK_DISABLED": "true",
        "SCARF_ANALYTICS": "false",
        "DO_NOT_TRACK": "1",
    }
    return tenant.run("airflow", [python, "-I", TASK, ns.name, file], env)


def test_a_task_waits_a_minute_for_quota_and_then_succeeds(airflow_python, ns, quota, wait, tenant):
    default_queue(ns, wait, cpus=1, labels={names.HOLD_LABEL: names.HOLD_PODS})
    task = run_task(ns, tenant, airflow_python)
    wait.until(lambda: ns.job(DRIVER), DRIVER)
    wait.job_lacks_quota(DRIVER)
    time.sleep(WAIT_SECONDS)
    task.check()
    assert ns.suspended(DRIVER)
    assert "submitted but not yet started" in task.log.read_text()

    quota.set_quota(2)
    let_it_finish(tenant, task)
    wait.finishes(DRIVER)
    assert ANSWER in pod_log(ns, DRIVER)
    assert [granted(workload) for workload in ns.workloads()] == [{"driver": 1, "executor": 1}]

    ref = Ref(APPLICATIONS, ns.name, "job")
    wait.until(lambda: dig(ns.admin.get(ref), "status", "applicationState", "state") == "COMPLETED")
    metadata = ns.admin.get(ref)["metadata"]
    assert (metadata["generation"], dig(metadata, "labels", names.QUEUE_LABEL)) == (1, None)
