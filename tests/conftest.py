from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, settings

from tests.harness.jobs import JOBS, ApacheApplications, RenderJobs
from tests.harness.world import World
from usher_cli.sandbox import Sandbox

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def grant_shipped_rbac(sandbox, without=None):
    """That of every component, or of all but one."""
    for path in sorted((ROOT / "deploy").rglob("rbac.yaml")):
        if path.parent.name != without:
            sandbox.apply(yaml.safe_load_all(path.read_text()))


@pytest.fixture(scope="session")
def shared():
    """Upstream CRDs and real captures, kept beside the checkout."""
    if not SHARED.is_dir():
        pytest.skip("../shared is not there")
    return SHARED


@pytest.fixture(scope="session")
def sandbox():
    with Sandbox(audit=True) as box:
        grant_shipped_rbac(box)
        RenderJobs().install(box)
        yield box


@pytest.fixture(scope="session")
def upstream_sandbox(shared):
    with Sandbox(crds=[shared / "upstream/crds"], audit=True) as box:
        grant_shipped_rbac(box)
        RenderJobs().install(box)
        yield box


@pytest.fixture(scope="session")
def any_sandbox(request):
    """On the real CRDs where they are at hand. The fault and CLI suites cover the built-in ones."""
    return request.getfixturevalue("upstream_sandbox" if SHARED.is_dir() else "sandbox")


@pytest.fixture
def world(any_sandbox):
    """For rules that no kind can change. The jobs are Apache SparkApplications."""
    with World(any_sandbox, ApacheApplications()) as world:
        yield world


@pytest.fixture(params=JOBS, ids=str)
def any_kind(request, any_sandbox):
    """For the lifecycle that every kind shares."""
    with World(any_sandbox, request.param) as world:
        yield world
