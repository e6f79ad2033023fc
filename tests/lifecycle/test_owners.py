"""Reading owners in step with Workloads gives what holding them all would, wherever it is taken up again."""

from hypothesis import given, strategies

from tests.harness.jobs import ApacheApplications
from usher_core.model.resources import Ref
from usher_core.model.workload import workload_names
from usher_core.sweep.owners import Owners
from usher_core.sweep.paging import Page, key_of

JOBS = ApacheApplications.kind.resource
names = strategies.builds(
    str.__add__,
    strategies.sampled_from(["a", "a-", "a.", "n" * 28, "n" * 45]),
    strategies.text("0az", min_size=1, max_size=2),
)
jobs = strategies.dictionaries(
    strategies.tuples(strategies.sampled_from(["team", "team-b"]), names),
    strategies.tuples(strategies.booleans(), strategies.sampled_from([0, 1])),
    max_size=30,
)


def owners_from(listed, size, token):
    def pages():
        for start in range(int(token or 0), len(listed), size):
            rest = str(start + size) if start + size < len(listed) else ""
            yield Page(listed[start : start + size], str(start or ""), rest)

    return Owners(JOBS, pages(), token)


@given(jobs, strategies.integers(1, 4), strategies.integers(0, 30))
def test_a_workload_has_an_owner_if_and_only_if_that_is_listed(jobs, size, stop):
    listed, workloads = [], []
    for (namespace, name), (exists, naming) in jobs.items():
        ref = Ref(JOBS, namespace, name)
        listed += [{"metadata": {"namespace": namespace, "name": name, "uid": name}}] * exists
        workloads.append((f"{namespace}/{workload_names(ref, name)[naming]}", ref, exists))
    listed.sort(key=key_of)
    owners = owners_from(listed, size, "")
    for number, (key, ref, exists) in enumerate(sorted(workloads, key=lambda each: each[0])):
        if number == stop:
            owners = owners_from(listed, size, owners.token)
        assert (owners.marked_finished(key, ref) is not None) == exists


def test_pages_that_are_passed_are_let_go():
    listed = [{"metadata": {"namespace": "team", "name": f"job-{n:03}", "uid": "u"}} for n in range(100)]
    owners, ref = owners_from(listed, 10, ""), Ref(JOBS, "team", "job-095")
    assert owners.marked_finished(f"team/{workload_names(ref, 'u')[0]}", ref) is False
    assert owners.token == "90"


def test_those_whose_workloads_may_still_come_are_kept():
    refs = [Ref(JOBS, "team", f"{'n' * 45}-{number}") for number in range(10)]
    listed = [{"metadata": {"namespace": "team", "name": ref.name, "uid": "u"}} for ref in refs]
    owners, workloads = owners_from(listed, 1, ""), {f"team/{workload_names(r, 'u')[0]}": r for r in refs}
    assert [owners.marked_finished(key, workloads[key]) for key in sorted(workloads)] == [False] * 10
