import pytest
import yaml

from tests.conftest import grant_shipped_rbac
from tests.fair_sharing.installation import COMPONENT, Installation
from usher_cli.sandbox import Sandbox


@pytest.fixture(scope="session")
def with_component():
    """Apart from the shared sandbox, whose sweeps are those of a cluster without the component."""
    with Sandbox(crds=[COMPONENT / "crd.yaml"], audit=True) as box:
        box.apply([{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "kueue-system"}}])
        box.apply(yaml.safe_load_all((COMPONENT / "kueue-access.yaml").read_text()))
        grant_shipped_rbac(box, without="spark-submit")
        yield box


@pytest.fixture
def kueue(with_component):
    return Installation(with_component)
