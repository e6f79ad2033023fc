"""The CRD on a real API server, and the offline check beside it."""

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import ROOT
from tests.fair_sharing.installation import Installation, a_policy
from usher_core.fair_sharing.block import as_yaml, block_of
from usher_core.fair_sharing.names import POLICIES
from usher_core.fair_sharing.policy import InvalidPolicy, Policy
from usher_core.model.errors import Refused


@pytest.fixture(scope="module")
def accepted(with_component):
    admin = Installation(with_component).admin

    def accepts(check, refusal):
        try:
            check()
        except refusal:
            return False
        return True

    return lambda policy: (
        accepts(lambda: admin.create(POLICIES, policy, dry_run=True), Refused),
        accepts(lambda: Policy.parse(policy), InvalidPolicy),
    )


def weighing(weight):
    return a_policy(weights={"cpu": weight})


def naming(name):
    return a_policy(weights={name: "1"})


GOOD = [
    yaml.safe_load((ROOT / "examples/fair-sharing-policy.yaml").read_text()),
    *map(a_policy, (1, 60.0, 31_536_000)),
    *(a_policy(usageSamplingIntervalSeconds=seconds) for seconds in (None, 1, 3600)),
    *map(weighing, ("0", "007", ".5", "5.", "1E+3", "1e-999", "1.7976931348623157e308", "9" * 32)),
    *map(naming, ("y", "1e3", "nvidia.com/gpu", "hugepages-2Mi", f"{'a' * 253}/{'b' * 63}")),
    a_policy(weights={f"r{n}": "1" for n in range(16)}),
    a_policy(resourceWeights=None),
]
BAD = [
    *map(a_policy, (None, 0, -1, 1.5, "60", True, 31_536_001)),
    *(a_policy(usageSamplingIntervalSeconds=seconds) for seconds in (0, 3601)),
    *map(weighing, ("foo", "NaN", "Inf", "1e999", "1.8e308", "-1", "-0", "+1", "", "1\n", "0x1", "1_0", "٣")),
    *map(weighing, ("9" * 33, 1, None)),
    *map(naming, ("", "a b", "/a", "a/", "a/b/c", "A/b", "cpu\n", "b" * 64, f"{'a' * 254}/b")),
    *(a_policy(weights={f"r{n}": "1" for n in range(count)}) for count in (0, 17)),
    a_policy(resourceWeights=[{"name": "cpu", "weight": "1"}, {"name": "cpu", "weight": "2"}]),
    a_policy(resourceWeights={"cpu": "1"}),
    a_policy(resourceWeights=[None]),
    a_policy(name="other"),
    a_policy(typo=1),
    a_policy() | {"spec": None},
]


@pytest.mark.parametrize(("policies", "want"), [(GOOD, True), (BAD, False)], ids=["accepted", "refused"])
def test_each_bound_holds_on_the_server_and_offline(accepted, policies, want):
    assert [policy for policy in policies if accepted(policy) != (want, want)] == []


NAMES = st.sampled_from(["cpu", "memory", "No", "0x10", "a.io/b"]) | st.text("ayN01./-_", max_size=5)
WEIGHTS = st.floats(min_value=0).map(repr) | st.text("0189.eE+-", max_size=6)
ENTRIES = st.lists(st.fixed_dictionaries({"name": NAMES, "weight": WEIGHTS}), max_size=2)
SECONDS = st.integers(0, 3601) | st.sampled_from([None, 31_536_000, 31_536_001, 2**63, 2.0, 2.5])


@settings(max_examples=300)
@given(SECONDS, SECONDS, st.none() | ENTRIES)
def test_the_server_and_the_offline_check_agree(accepted, half_life, interval, entries):
    policy = a_policy(half_life, usageSamplingIntervalSeconds=interval, resourceWeights=entries)
    on_server, offline = accepted(policy)
    assert on_server == offline
    if offline:
        block = block_of(Policy.parse(policy))
        assert yaml.safe_load(as_yaml(block)) == {"admissionFairSharing": block}


def test_kubectl_explain_states_each_bound(with_component):
    told = "".join(
        with_component.kubectl("explain", f"fairsharingpolicy.{path}").stdout
        for path in ("spec", "spec.resourceWeights")
    )
    bounds = ("1 to 31536000", "1 to 3600", "1 to 16", "at most 32", "finite, non-negative")
    assert [bound for bound in bounds if bound not in " ".join(told.split())] == []
