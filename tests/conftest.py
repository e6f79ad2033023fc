import time
from pathlib import Path

import pytest
import yaml
from hypothesis import HealthCheck, settings

from tests.faults.rig import EXHAUSTIVE
from tests.harness.jobs import ApacheApplications, RenderJobs
from tests.harness.namespace import Namespace
from tests.harness.scripted import ScriptedKueue, ScriptedOperator
from tests.harness.spark import ScriptedSpark
from tests.harness.steps import Steps
from tests.harness.usher import Usher
from usher_cli.sandbox import Sandbox
from usher_core.client.cluster import Cluster
from usher_core.model.errors import Unavailable

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    if not EXHAUSTIVE and not config.option.markexpr:
        config.option.markexpr = "not exhaustive"


def grant_shipped_rbac(sandbox, without=None):
    """That of every component, or of all but one."""
    for path in sorted((ROOT / "deploy/knative").rglob("rbac.yaml")):
        if path.parent.name != without:
            sandbox.apply(yaml.safe_load_all(path.read_text()))


@pytest.fixture(scope="session", autouse=True)
def wait_for_new_schemas():
    """Repeat a write that meets a mutating policy before the API server has loaded its CRD's schema.

    It looks for new schemas every five seconds, and answers 503 until then. Any test may be the first on a
    new sandbox, so none can rule that out.
    """
    request = Cluster.request

    def patient_request(*arguments, **options):
        deadline = time.monotonic() + 60
        while True:
            try:
                return request(*arguments, **options)
            except Unavailable as fault:
                if (
                    "when CustomResourceDefinitions are created" not in str(fault)
                    or time.monotonic() > deadline
                ):
                    raise
            time.sleep(0.2)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Cluster, "request", patient_request)
        yield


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
