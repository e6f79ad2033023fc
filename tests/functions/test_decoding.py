"""What the API server stores and Python cannot simply decode, and the refusals that look like faults."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.harness.jobs import ApacheApplications
from tests.harness.namespace import Namespace
from tests.harness.odd import nested, patch_raw
from tests.harness.usher import Usher
from tests.harness.wire import TappedCluster, time_out
from usher_cli.sandbox.process import poll
from usher_core.client import cluster
from usher_core.model import errors
from usher_core.model.decoding import MAX_COLLECTIONS, MAX_DEPTH, Omitted, decode, down_to, is_whole, levels
from usher_core.model.resources import EVENTS, NAMESPACES, Ref

DEEP_SPEC = f'{{"spec":{{"driverSpec":{{"extra":{nested(9000)}}}}}}}'
TRICKY = st.text('[]{}"\\,a')
VALUES = st.recursive(TRICKY | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TRICKY, inner))


@pytest.fixture
def ns(sandbox):
    """On the built-in CRDs, which store anything in a template."""
    with Namespace(sandbox, ApacheApplications()) as ns:
        yield ns


@given(VALUES)
def test_only_what_is_too_deep_is_left_out(value):
    text = f'{{"before":{json.dumps(value)},"deep":{nested(2000)},"after":{json.dumps(value)}}}'.encode()
    decoded = decode(text)
    assert (decoded["before"], decoded["after"], is_whole(decoded)) == (value, value, False)
    assert len(list(levels(decoded))) == MAX_DEPTH + 1
    assert json.loads(down_to(text, 1))["after"] == (None if isinstance(value, list | dict) else value)


def test_the_limit_on_depth_is_exact():
    assert [is_whole(decode(nested(MAX_DEPTH + more).encode())) for more in (0, 1)] == [True, False]


def test_an_edit_of_what_is_left_out_shows():
    assert decode(nested(200, "1").encode()) != decode(nested(200, "2").encode())


@pytest.mark.parametrize("lists", [1, 20], ids=["in one list", "spread out"])
def test_of_too_many_collections_the_largest_are_left_out(lists):
    bulk = {f"bulk-{n}": [[]] * (2 * MAX_COLLECTIONS // lists) for n in range(lists)}
    job = {"spec": {**bulk, "policy": {"suspend": True}}, "status": {"state": {"name": "Running"}}}
    decoded = decode(json.dumps(job).encode())
    assert (decoded["spec"]["policy"], decoded["status"]) == ({"suspend": True}, job["status"])
    assert any(isinstance(value, Omitted) for value in decoded["spec"].values())
    assert sum(map(len, levels(decoded))) < MAX_COLLECTIONS + 30


def test_a_deep_job_reads_the_same_alone_in_a_list_and_in_a_watch(ns):
    since = ns.submit()["metadata"]["resourceVersion"]
    patch_raw(ns, DEEP_SPEC)
    _, watched = next(ns.admin.watch(ns.kind.resource, since, ns.name))
    assert [ns.job(), watched] == [*ns.admin.list(ns.kind.resource, ns.name)] * 2
    assert not is_whole(watched["spec"])


def test_what_was_left_out_is_never_written_back(ns):
    ns.submit()
    patch_raw(ns, DEEP_SPEC)
    before = ns.job()
    with pytest.raises(errors.Refused, match="too deep"):
        ns.edit(before["spec"])
    assert ns.job() == before


@pytest.mark.parametrize("how", ["list", "search"])
def test_a_page_is_bounded_in_bytes(ns, monkeypatch, how):
    monkeypatch.setattr(cluster, "MAX_PAGE_BYTES", 50_000)
    sizes = {f"job-{n}": 60_000 if n == 3 else 20_000 for n in range(8)}
    for name, size in sizes.items():
        ns.submit(name, annotations={"padding": "x" * size})
    options = {"cached": True, "metadata_only": True} if how == "search" else {}
    pages = [page["items"] for page in ns.admin.pages(ns.kind.resource, ns.name, **options)]
    assert [job["metadata"]["name"] for page in pages for job in page] == list(sizes)
    assert max(map(len, pages)) <= 2


def test_a_page_that_takes_too_long_is_asked_for_in_parts(ns):
    ns.submit()
    tapped, faults = Usher.of(ns, cluster_class=TappedCluster).cluster, [time_out]
    tapped.tap = lambda _, send: faults.pop()(send) if faults else send()
    assert list(tapped.list(ns.kind.resource, ns.name)) == [ns.job()]
    tapped.tap = lambda _, send: time_out(send)
    with pytest.raises(errors.TimedOut):
        list(tapped.list(ns.kind.resource, ns.name))


@pytest.mark.parametrize("mebibytes", [1.6, 2.5, 3.5], ids=["etcd", "its client", "the API server"])
def test_an_object_that_is_too_large_is_refused_for_good(ns, mebibytes):
    with pytest.raises(errors.TooLarge):
        ns.submit(spec={"mainClass": "x" * int(mebibytes * 2**20)})


def test_a_terminating_namespace_is_not_retried(ns, usher):
    job = ns.submit()
    ns.admin.delete(Ref(NAMESPACES, "", ns.name), None)

    def refused():
        try:
            event = {"metadata": {"namespace": ns.name, "name": "a"}}
            ns.admin.create(EVENTS, event | {"involvedObject": event["metadata"]}, dry_run=True)
        except errors.NamespaceTerminating:
            return True

    assert poll(refused, 30)
    assert (usher.notify(job), ns.workloads()) == (204, [])
