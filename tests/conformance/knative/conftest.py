"""Usher under the real Knative. The node, Serving's networking layer and the jobs' operator are scripted."""

import pytest

from tests.conformance.judge import Judge
from tests.conformance.knative.events import Deliveries, knative_namespace
from tests.conformance.knative.installation import knative_cluster


@pytest.fixture(scope="package")
def knative():
    with knative_cluster() as installation:
        installation.install()
        yield installation


@pytest.fixture
def installation(knative):
    return knative


@pytest.fixture
def ns(knative):
    with knative_namespace(knative) as ns:
        yield ns
        Judge(ns, knative).check_promises()


@pytest.fixture
def deliveries(ns, knative):
    return Deliveries(ns, knative)
