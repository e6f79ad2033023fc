"""A described kind keeps the promises of every adapter, whatever a job holds."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness.jobs import RenderJobs
from tests.kinds.refusals import refusal
from usher_core.model.kind import InvalidJob
from usher_core.model.manifest import with_value
from usher_core.rules.sizing.demand import demand_of

BUDGET = "example.com/budget"
PLAIN = RenderJobs()
ELABORATE = RenderJobs(
    hold={"applies": "has(object.spec.renderers)"},
    variables={"scene": "object.spec.scene", "replicas": "object.spec.renderers.replicas"},
    podSets=[
        {"name": "coordinator", "budget": BUDGET, "placement": {"nodeSelector": "spec.scene"}},
        {
            "name": "renderer",
            "count": "variables.replicas",
            "template": "spec.renderers.template",
            "container": {"name": "main", "requests": "variables.?scene.orValue({})"},
        },
    ],
)


def a_job(workers=2, **spec):
    metadata = {"name": "job", "annotations": {BUDGET: '{"cpu": 1}'}}
    return {"metadata": metadata, "spec": PLAIN.spec(workers) | spec, "status": PLAIN.status("running")}


def paths_in(value):
    for key, child in value.items() if isinstance(value, dict) else ():
        yield (key,)
        yield from ((key, *path) for path in paths_in(child))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["name", "resources", "requests", "cpu", "labels"]), inner, max_size=2
        )
    ),
    max_leaves=5,
)
# The API server vouches for the rest of the metadata.
PATHS = [
    *(path for path in paths_in(a_job(scene={"cpu": "1"})) if path[0] != "metadata"),
    ("spec", "renderers", "template", "metadata"),
    ("metadata", "annotations", BUDGET),
]


@pytest.mark.parametrize("kind", [PLAIN.kind, ELABORATE.kind], ids=["plain", "elaborate"])
@settings(max_examples=150)
@given(path=st.sampled_from(PATHS), value=JSON)
def test_any_job_is_observed_and_is_sized_or_refused(kind, path, value):
    job = with_value(a_job(), path, value)
    assert not kind.observe(job).suspended or job["spec"]["paused"] is True
    assert kind.ready(job, []) in (True, False)
    assert kind.observe(kind.with_suspend(job, True)).suspended or kind is ELABORATE.kind
    with suppress(InvalidJob):
        assert all(0 < pod_set.count < 2**31 for pod_set in demand_of(kind, job).pod_sets)


@pytest.mark.parametrize("count", [-1, 2**31, 2**63, 2**70, 1.5, "2", True, None])
def test_a_count_that_is_no_number_of_pods_is_refused(count):
    with pytest.raises(InvalidJob, match="count"):
        demand_of(PLAIN.kind, a_job(count))


def test_a_pod_set_of_no_pods_is_left_out():
    assert [pod_set.name for pod_set in PLAIN.kind.pod_sets(a_job(0))] == ["coordinator"]


def refusal_of(variable, **spec):
    jobs = RenderJobs(variables={"v": variable}, refuse=[{"when": "variables.v == 0", "message": "No."}])
    refused = refusal(jobs.kind.pod_sets, a_job(**spec))
    assert "variables.v" in refused.cause
    return str(refused)


@pytest.mark.parametrize("entry", [{"message": "No. Go."}, {"message": "No.", "remedy": "Go."}], ids=len)
def test_a_described_refusal_may_leave_its_remedy_out(entry):
    with pytest.raises(InvalidJob) as refused:
        RenderJobs(refuse=[{"when": True, **entry}]).kind.pod_sets(a_job())
    assert (refused.value.cause, refused.value.remedy) == (entry["message"], entry.get("remedy", ""))
    assert str(refused.value) == "No. Go."


def test_a_status_that_cannot_be_read_has_a_cause_and_a_remedy():
    fault = RenderJobs(status={"succeeded": "object.status.absent"}).kind.observe(a_job()).fault
    assert "status.succeeded" in fault.cause
    assert fault.remedy


USES_OF_A_SECRET = {
    "as a number": "int(object.spec.token)",
    "as a key": "object.spec.renderers[object.spec.token]",
    "as a pattern": "'a'.matches(object.spec.token)",
    "as a duration": "duration(object.spec.token)",
    "in a sum": "object.spec.token + 1",
}


@pytest.mark.parametrize("expression", USES_OF_A_SECRET.values(), ids=list(USES_OF_A_SECRET))
def test_an_error_quotes_no_value_of_the_job(expression):
    assert "hunter2" not in refusal_of(expression, token="(hunter2")


def test_an_error_names_the_field_that_the_job_lacks():
    assert '"frames"' in refusal_of("object.spec.frames")


def test_an_optional_that_is_left_unopened_is_an_error_with_a_remedy():
    assert "orValue" in refusal_of("object.spec.?frames")


def test_a_loop_that_a_job_makes_too_long_is_cut_short():
    loops = "object.spec.frames.all(a, object.spec.frames.all(b, a + b >= 0))"
    assert "budget" in refusal_of(loops, frames=list(range(1000)))


def summing(count):
    return RenderJobs(podSets=[{"name": "all", "count": count, "template": "spec.renderers.template"}]).kind


@pytest.mark.parametrize(("replicas", "want"), [([2, 3], 6), ([], 1)])
@pytest.mark.parametrize("form", ["{}.sum() + 1", "sum({}) + 1"])
def test_replicas_are_added_up_over_a_list(form, replicas, want):
    kind = summing(form.format("object.spec.groups.map(group, group.replicas)"))
    (pod_set,) = kind.pod_sets(a_job(groups=[{"replicas": each} for each in replicas]))
    assert pod_set.count == want


@pytest.mark.parametrize(
    ("sizes", "want"),
    [
        (["2"], "list of numbers"),
        ([True], "list of numbers"),
        ([1.5], "whole number"),
        ([2**62] * 2, "too large"),
    ],
)
def test_a_sum_that_is_no_count_refuses_the_job(sizes, want):
    with pytest.raises(InvalidJob, match=want):
        summing("object.spec.sizes.sum()").pod_sets(a_job(sizes=sizes))
