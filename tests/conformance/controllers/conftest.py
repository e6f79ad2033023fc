"""Deletions by Kubernetes' own controllers, under the shipped admission policies."""

import pytest

from tests.conformance.live import live_namespace
from tests.conformance.spark_pods import submit_driver
from tests.deploy import spark_pods
from tests.harness.drivers import DriverPods
from tests.harness.jobs import ApacheApplications


class UngatedDriverPods(DriverPods):
    """Driver pods as spark-submit sends them, which the shipped policy has yet to gate."""

    def submit(self, ns, name, *, workers=2, spec=None, annotations=None):
        settings = {"spark.executor.instances": str(workers)} | (spec or {}).get("sparkConf", {})
        return submit_driver(ns.admin, ns.name, name, spark_pods.QUEUE, settings, annotations)


@pytest.fixture
def installation(enforcing_installation):
    return enforcing_installation


@pytest.fixture(params=[ApacheApplications(), UngatedDriverPods()], ids=["application", "driver-pod"])
def ns(request, installation):
    with live_namespace(installation, request.param) as ns:
        yield ns
