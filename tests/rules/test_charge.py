"""The arithmetic of a charge, against the real API server's own defaulting of dry-run pods."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from usher_cli.sandbox.process import poll
from usher_core.kinds.pod_resources import check_resources
from usher_core.model.classes import LimitRange
from usher_core.model.errors import Forbidden, Refused
from usher_core.model.kind import InvalidJob, PodSet
from usher_core.model.pod_set import PodSpec
from usher_core.model.quantity import add_amounts, parse_amounts
from usher_core.model.resources import LIMIT_RANGES, PODS, RUNTIME_CLASSES
from usher_core.rules.sizing import limit_ranges
from usher_core.rules.sizing.demand import for_workload
from usher_core.rules.workload import charge

OVERHEAD = {"cpu": "250m", "memory": "120Mi"}
AMOUNTS = st.fixed_dictionaries(
    {},
    optional={"cpu": st.sampled_from(["100m", "1", "3"]), "memory": st.sampled_from(["64Mi", "1Gi", "3Gi"])},
)
RESOURCES = st.fixed_dictionaries({"requests": AMOUNTS, "limits": AMOUNTS})
RANGES = {
    "no range": [],
    "defaults": [
        {"type": "Container", "default": {"cpu": "2"}, "defaultRequest": {"cpu": "200m", "memory": "32Mi"}}
    ],
    "container bounds": [{"type": "Container", "min": {"cpu": "500m"}, "max": {"memory": "2Gi"}}],
    "a ratio": [{"type": "Container", "default": {"cpu": "1"}, "maxLimitRequestRatio": {"cpu": "3"}}],
    "pod bounds": [{"type": "Pod", "min": {"cpu": "1"}, "max": {"memory": "3Gi"}}],
}


@st.composite
def pod_specs(draw):
    def containers(prefix, least, *policies):
        drawn = draw(st.lists(st.tuples(RESOURCES, st.sampled_from(policies)), min_size=least, max_size=2))
        return [
            {"name": f"{prefix}{n}", "image": "x", "resources": r, **more}
            for n, (r, more) in enumerate(drawn)
        ]

    spec = {
        "containers": containers("c", 1, {}),
        "initContainers": containers("i", 0, {}, {"restartPolicy": "Always"}),
    }
    return spec | draw(st.sampled_from([{}, {"runtimeClassName": "sandboxed"}]))


def dry_run(ns, spec):
    pod = {"metadata": {"namespace": ns.name, "name": "probe"}, "spec": spec}
    try:
        return ns.admin.create(PODS, pod, dry_run=True)["spec"]
    except (Refused, Forbidden):
        return None


def requested(spec):
    """What the scheduler sets aside for a stored pod: the worst moment of its life."""
    moments, sidecars = [], {}
    for container in spec.get("initContainers", ()):
        moments.append(add_amounts(sidecars, parse_amounts(container["resources"].get("requests"))))
        sidecars = moments[-1] if "restartPolicy" in container else sidecars
    moments.append(
        add_amounts(sidecars, *(parse_amounts(c["resources"].get("requests")) for c in spec["containers"]))
    )
    worst = {name: max(moment.get(name, 0) for moment in moments) for moment in moments for name in moment}
    whole_pod = parse_amounts(spec.get("resources", {}).get("requests"))
    return add_amounts(worst | whole_pod, parse_amounts(spec.get("overhead")))


def predicted(spec, ranges):
    try:
        check_resources({"spec": spec}, "The pod")
    except InvalidJob:
        return None
    pod_set = for_workload(PodSet("main", 1, {"spec": spec}))
    if any(limit_ranges.violations(limit_ranges.with_defaults(pod_set.pod, ranges), ranges)):
        return None
    return charge.total([pod_set], ranges, {"sandboxed": parse_amounts(OVERHEAD)})


@pytest.fixture
def ns(sandbox):
    with Namespace(sandbox, ApacheApplications()) as ns:
        ns.create(RUNTIME_CLASSES, "sandboxed", handler="kata", overhead={"podFixed": OVERHEAD})
        yield ns


@pytest.mark.parametrize("limits", RANGES.values(), ids=list(RANGES))
def test_the_charge_or_the_rejection_is_the_api_servers_own(ns, limits):
    ranges = [LimitRange.model_validate(ns.create(LIMIT_RANGES, "range", spec={"limits": limits}))]
    bare = {"containers": [{"name": "c", "image": "x"}], "runtimeClassName": "sandboxed"}
    outcomes = set()

    def real(spec):
        return (stored := dry_run(ns, spec)) and requested(stored)

    # Admission plugins read from a cache.
    assert poll(lambda: real(bare) == predicted(bare, ranges), 10)

    @settings(max_examples=120)
    @given(pod_specs())
    def agree(spec):
        outcomes.add(predicted(spec, ranges) is None)
        assert predicted(spec, ranges) == real(spec)

    agree()
    assert outcomes == {True, False}


WHOLE_POD = {
    "requests": {"requests": {"cpu": "4", "memory": "8Gi"}},
    "limits above the containers' requests": {"limits": {"cpu": "4"}},
    "a limit on what no container requests": {"limits": {"memory": "8Gi"}},
}


@pytest.mark.parametrize("resources", WHOLE_POD.values(), ids=list(WHOLE_POD))
def test_resources_of_the_whole_pod(ns, resources):
    spec = {
        "containers": [{"name": "c", "image": "x", "resources": {"requests": {"cpu": "1"}}}],
        "resources": resources,
    }
    assert predicted(spec, []) == requested(dry_run(ns, spec))


def test_an_init_container_counts_with_the_sidecars_that_start_before_it():
    def container(cpu, **more):
        return {"resources": {"requests": {"cpu": cpu}}, **more}

    inits = [container("1", restartPolicy="Always"), container("8"), container("2", restartPolicy="Always")]
    assert PodSpec.model_validate({"containers": [container("4")], "initContainers": inits}).requests == {
        "cpu": 9
    }
