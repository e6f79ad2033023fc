from contextlib import suppress
from copy import deepcopy

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.kinds.apache import KIND, a_container, a_pod, an_application, counts, dynamic, with_containers
from usher_core.model.kind import InvalidJob, Placement

SEEDED = settings(
    derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)

CONF = {
    **dynamic(min=1, initial=2, max=8),
    **dict.fromkeys(
        ["driver.memory", "executor.memory", "executor.memoryOverhead", "memory.offHeap.size"], "1g"
    ),
    **dict.fromkeys(["executor.cores", "driver.memoryOverheadFactor", "executor.resource.gpu.amount"], "1"),
    "executor.resource.gpu.vendor": "nvidia.com",
    "memory.offHeap.enabled": "true",
    "kubernetes.driver.limit.cores": "2",
    "kubernetes.node.selector.pool": "a",
    "kubernetes.container.image": "spark",
}
TEMPLATE = {
    "metadata": {"labels": {"a": "b"}},
    **with_containers(
        a_container("spark", requests={"cpu": "1"}),
        a_container("logs", limits={"cpu": "1"}),
        initContainers=[a_container("fetch", requests={"cpu": "1"})],
        resources={"requests": {"cpu": "8"}},
        tolerations=[{"key": "a"}],
    ),
}
STATUS = {
    "currentState": {"currentStateSummary": "ResourceReleased"},
    "stateTransitionHistory": {"1": {"currentStateSummary": "Succeeded"}},
}
FULL = an_application(CONF, executor=TEMPLATE, min_executors="2", thresholds={"minExecutors": 2}) | {
    "status": STATUS
}

words = st.sampled_from(["a", "b", "c"])
maps = st.dictionaries(words, words, max_size=2)
lists = st.lists(st.fixed_dictionaries({"key": words}), max_size=3).map(tuple)
placements = st.builds(Placement, maps, maps, maps, lists, lists, st.none() | st.integers(2, 8))
scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text("019.-egmi \u00b2", max_size=6)
json_values = (
    scalars | st.lists(scalars, max_size=2) | st.dictionaries(st.text("1a\u00b2", max_size=2), scalars)
)


def paths(value, prefix=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*prefix, key)
        yield from paths(child, (*prefix, key))


def replaced(path, value):
    job = parent = deepcopy(FULL)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    return job


@settings(SEEDED, max_examples=25)
@given(json_values, placements)
def test_any_value_in_any_field_is_at_worst_refused_and_never_changed(value, placement):
    pods = [a_pod("driver"), a_pod("executor")]
    for path in paths(FULL):
        job = replaced(path, value)
        before = repr(job)
        KIND.observe(job)
        KIND.ready(job, pods)
        with suppress(InvalidJob):
            assert all(0 < count < 2**31 for count in counts(job).values())
        with suppress(InvalidJob):
            KIND.with_placement(job, {"driver": placement, "executor": placement})
        assert repr(job) == before


@settings(SEEDED, max_examples=50)
@given(placements, placements)
def test_placing_twice_is_placing_once_and_changes_no_size(driver, executor):
    placement = {"driver": driver, "executor": executor}
    placed = KIND.with_placement(FULL, placement)
    assert KIND.with_placement(placed, placement) == placed
    assert placed | {"spec": FULL["spec"]} == FULL
    assert counts(placed) == {"driver": 1, "executor": 2}
    for before, after in zip(KIND.pod_sets(FULL), KIND.pod_sets(placed), strict=True):
        assert after.template["spec"]["containers"] == before.template["spec"]["containers"]
        assert after.template["spec"]["nodeSelector"].items() >= placement[after.name].node_selector.items()
