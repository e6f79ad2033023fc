"""Usher against a real Kueue. Only the jobs' operator, their pods and the nodes are scripted."""

import pytest

from tests.conformance.enforcement import enforce_pod_policies, enforce_policies
from tests.conformance.installation import install
from tests.conformance.live_world import LiveWorld
from tests.harness.jobs import BUILT_IN_JOBS, ApacheApplications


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
def world(installation):
    with LiveWorld(installation, ApacheApplications()) as world:
        yield world
        world.check_promises()


@pytest.fixture(params=BUILT_IN_JOBS, ids=str)
def any_kind(request, installation):
    """Not a described kind, since this installation has no USHER_KINDS_DIR."""
    with LiveWorld(installation, request.param) as world:
        yield world
        world.check_promises()
