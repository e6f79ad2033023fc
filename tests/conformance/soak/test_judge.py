"""The soak's judge, on written histories. It needs no real program."""

import pytest

from tests.conformance.history import Change
from tests.conformance.soak.judge import JOB_LABEL, STRAY_LABEL, violations
from tests.conformance.test_history import ENDING, FINISHED, changes, gang, pod, queue, workload

OURS = {JOB_LABEL: "a"}
EVICTED = {"conditions": [{"type": "Evicted", "status": "True", "reason": "Preempted"}]}


def named(manifest):
    return manifest | {"metadata": {"name": manifest["metadata"]["uid"]} | manifest["metadata"]}


def stray(**metadata):
    return pod("stray", labels={STRAY_LABEL: "true"}, **metadata)


HISTORIES = {
    "an eviction completes": ([queue(1), workload(1, **EVICTED), workload(0, **EVICTED)], []),
    "an eviction does not": ([workload(1, **EVICTED)], ["The eviction of workload at 0 never completed."]),
    "quota goes back under a pod": (
        [queue(1), workload(1), pod("x", labels=OURS), workload(0)],
        ["At 3, a live executor of a had no quota."],
    ),
    "pods exceed the queue": (
        [queue(1), workload(2), pod("x", labels=OURS), pod("y", labels=OURS)],
        ["At 3, live pods requested more than the ClusterQueue has."],
    ),
    "a stray needs no quota": ([queue(0), stray()], []),
    "a stray is deleted": ([stray(), stray(**ENDING)], ["At 1, the stray pod stray was deleted."]),
}


@pytest.mark.parametrize(("writes", "want"), HISTORIES.values(), ids=list(HISTORIES))
def test_each_broken_promise_is_found(writes, want):
    assert violations(changes(map(named, writes))) == want


@pytest.mark.parametrize(
    ("is_gone", "want"), [(True, []), (False, ["At 5, a live executor of a had no quota."])]
)
def test_a_driver_pods_quota_may_go_before_its_executors_only_once_it_is_gone(is_gone, want):
    driver = pod("a", labels=OURS | {"spark-role": "driver"})
    ended = driver | {"status": {"phase": "Failed"}}
    executor = pod("x", labels=OURS, ownerReferences=[{"kind": "Pod", "name": "a", "uid": "a"}])
    history = changes(map(named, [queue(2), gang("a"), driver, executor, ended, gang("a", **FINISHED)]))
    history[4] = Change(history[4].manifest, deleted=is_gone)
    assert violations(history) == want
