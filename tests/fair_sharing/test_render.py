import json

import pytest
import yaml
from click.testing import CliRunner

from tests.conftest import ROOT
from tests.fair_sharing.installation import a_policy
from usher_cli.main import usher


def render(*manifests, options=()):
    arguments = ["fair-sharing", "render", "-f", "-", *options]
    return CliRunner().invoke(usher, arguments, input="\n---\n".join(map(json.dumps, manifests)))


def test_the_manual_shows_what_the_example_gives():
    result = CliRunner().invoke(
        usher, ["fair-sharing", "render", "-f", f"{ROOT}/examples/fair-sharing-policy.yaml"]
    )
    assert (result.exit_code, result.stderr) == (0, "")
    assert f"\n{result.stdout}```" in (ROOT / "docs/fair-sharing.md").read_text()


def test_an_omitted_field_stays_omitted_and_other_kinds_are_passed_over():
    block = yaml.safe_load(render({"kind": "Other"}, a_policy(90)).stdout)["admissionFairSharing"]
    assert (list(block), block["usageHalfLifeTime"]) == (["usageHalfLifeTime", "resourceWeights"], "1m30s")


def test_every_fault_is_reported_at_once():
    result = render(a_policy(0, name="x", typo=1, weights={"cpu": "NaN", "\x1b[2J": 2}))
    assert (result.exit_code, result.stdout, "\x1b" in result.stderr) == (1, "", False)
    assert [line.split()[0] for line in result.stderr.splitlines()[1:]] == [
        "metadata.name",
        "spec.usageHalfLifeTimeSeconds",
        "spec.resourceWeights[0].weight",
        "spec.resourceWeights[1].name",
        "spec.resourceWeights[1].weight",
        "spec.typo",
    ]


@pytest.mark.parametrize(("count", "cause"), [(0, "There is no"), (2, "Keep one")])
def test_it_takes_exactly_one_policy(count, cause):
    result = render(*(a_policy() for _ in range(count)))
    assert (result.exit_code, cause in result.stderr) == (1, True)


SWAMPING = {
    "no weights": (None, False),
    "memory unlisted": ({"cpu": "1", "nvidia.com/gpu": "100"}, False),
    "a weight that only looks small": ({"memory": "0.001"}, True),
    "scaled to gigabytes": ({"memory": "1e-9"}, False),
    "ignored": ({"memory": "0"}, False),
    "the others scaled up": ({"cpu": "4e9"}, False),
    "only memory is meant to count": ({"cpu": "0", "memory": "1"}, False),
}


@pytest.mark.parametrize(("weights", "want"), SWAMPING.values(), ids=list(SWAMPING))
def test_it_says_when_memory_would_swamp_the_rest(weights, want):
    result = render(a_policy(weights=weights))
    assert (result.exit_code, "swamps" in result.stderr) == (0, want)


BYTE_WEIGHTS = {
    "a GiB counts as a CPU": (None, 9.31e-10, 9.31e-12),
    "whatever a CPU weighs": ({"cpu": "10"}, 9.31e-9, 9.31e-11),
    "nothing, if CPUs are ignored": ({"cpu": "0", "nvidia.com/gpu": "1"}, 0, 0),
    "a given weight stays, and the others follow it": ({"memory": "2e-10"}, 2e-10, 2e-12),
}


@pytest.mark.parametrize(("given", "memory", "disk"), BYTE_WEIGHTS.values(), ids=list(BYTE_WEIGHTS))
def test_resources_that_are_counted_in_bytes_get_a_weight(given, memory, disk):
    weights = yaml.safe_load(render(a_policy(weights=given)).stdout)["admissionFairSharing"][
        "resourceWeights"
    ]
    in_bytes = ("memory", "hugepages-2Mi", "hugepages-1Gi", "ephemeral-storage")
    assert [weights[name] for name in in_bytes] == [memory, memory, memory, disk]
