"""Usher against a real Kueue. Only the jobs' operator, their pods and the nodes are scripted."""

import pytest

from tests.conformance.enforcement import enforce_pod_policies, enforce_policies
from tests.conformance.installation import install
from tests.conformance.judge import Judge
from tests.conformance.live import Quota, live_namespace
from tests.conformance.played_spark import PlayedSpark
from tests.conformance.waiting import LiveSteps, Wait


@pytest.fixture(scope="session")
def installation():
    with install() as installed:
        yield installed


@pytest.fixture(scope="session")
def enforcing_installation():
    """Has the shipped admission policies. Kueue's pod integration is off, as in `installation`."""
    with install() as installed:
        enforce_policies(installed.sandbox)
        enforce_pod_policies(installed.sandbox)
        yield installed


@pytest.fixture
def ns(installation, jobs):
    with live_namespace(installation, jobs) as ns:
        yield ns
        Judge(ns, installation).check_promises()


@pytest.fixture
def quota(ns):
    return Quota(ns)


@pytest.fixture
def wait(ns, installation):
    return Wait(ns, installation)


@pytest.fixture
def judge(ns, installation):
    return Judge(ns, installation)


@pytest.fixture
def steps(ns, wait, operator):
    return LiveSteps(ns, wait, operator)


@pytest.fixture
def spark(ns, wait, operator):
    return PlayedSpark(ns, wait, operator)
