import pytest

from tests.harness.collector import Collector
from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace


@pytest.fixture
def ns(sandbox):
    with Namespace(sandbox, ApacheApplications()) as ns:
        yield ns


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector
