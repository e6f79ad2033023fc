from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, settings

from tests.harness.jobs import ApacheApplications, RenderJobs
from tests.harness.namespace import Namespace
from tests.harness.scripted import ScriptedKueue, ScriptedOperator
from tests.harness.spark import ScriptedSpark
from tests.harness.steps import Steps
from tests.harness.usher import Usher
from usher_cli.sandbox import Sandbox

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def grant_shipped_rbac(sandbox, without=None):
    """That of every component, or of all but one."""
    for path in sorted((ROOT / "deploy/knative").rglob("rbac.yaml")):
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
def jobs():
    """The kind of job in `ns`. Most rules are the same for every kind, so one kind tests them."""
    return ApacheApplications()


@pytest.fixture
def ns(any_sandbox, jobs):
    with Namespace(any_sandbox, jobs) as ns:
        yield ns


@pytest.fixture
def usher(ns):
    return Usher.of(ns)


@pytest.fixture
def kueue(ns):
    return ScriptedKueue(ns)


@pytest.fixture
def operator(ns):
    return ScriptedOperator(ns)


@pytest.fixture
def spark(ns, usher, operator):
    return ScriptedSpark(ns, usher, operator)


@pytest.fixture
def steps(ns, usher, kueue, operator, spark):
    return Steps(ns, usher, kueue, operator, spark)
