"""Whether an admission covers the run as it is now. No mark on the job counts."""

import json
from dataclasses import replace

from tests.harness.jobs import KubeflowApplications
from tests.rules.decisions.decision import bars_start, decided, marks, rows, writes
from tests.rules.decisions.situation import (
    ADMITTED,
    APACHE,
    CAPPED,
    ON_SPOT,
    QUEUED,
    RUNNING,
    UNSIZABLE,
    a_job,
    a_running_job,
    merged,
)
from usher_core.model import names
from usher_core.model.names import Action, State
from usher_core.model.resources import RESOURCE_FLAVORS
from usher_core.model.workload import workload_names
from usher_core.rules.lifecycle.cause import Ending

RUNS_ON, ACCEPTED = marks(State.RUNNING, spec=None), writes(Action.ACCEPT_SPEC)
REQUEUED, FAILED_TO_START = bars_start(Ending.REPLACED), bars_start(Ending.FAILED_TO_START)
HARMLESS = APACHE.harmless_edit()
ON_DEMAND = APACHE.worker_pods(nodeSelector={"pool": "on-demand"})
REVERTED = ADMITTED.started(seconds_ago=5).running().edited({"executorSpec": None})
TWO_LOSSES = {names.LOST_PLACEMENTS_ANNOTATION: "earlier1 earlier2"}


def larger(job):
    return APACHE.kind.pod_sets(merged(job, {"spec": APACHE.resized(7)}))


def with_minimum(value):
    return CAPPED.annotated({names.MIN_EXECUTORS_ANNOTATION: value})


def with_mark(situation, forge):
    mark = json.loads(situation.job["metadata"]["annotations"][names.PLACEMENT_ANNOTATION])
    return situation.annotated({names.PLACEMENT_ANNOTATION: json.dumps(merged(mark, forge))})


def unrecorded(situation):
    return situation.workload_annotated({names.PLACEMENT_ANNOTATION: None})


def of_version_1(situation):
    """Its Workload has the short name, and the job has the only record."""
    _, name = workload_names(situation.snapshot.ref, "first")
    return unrecorded(
        situation.with_workload(metadata={"name": name}).admitted(flavor="spot").started().running()
    )


def as_placed(situation):
    """A policy has rewritten the start's own patch."""
    return replace(situation, job=merged(situation.job, {"metadata": {"generation": 2}}))


MOVED = ON_SPOT.edited(ON_DEMAND)
GROWN = with_mark(RUNNING, {"placed": APACHE.resized(50), "replaced": APACHE.resized(2)}).resized(50)
DYNAMIC = {
    "sparkConf": {"spark.dynamicAllocation.enabled": "true", "spark.dynamicAllocation.maxExecutors": "4"}
}
CAPPED_DYNAMIC = (
    a_job(spec=DYNAMIC, min_workers=2)
    .queued_before_elastic(min_count=2)
    .admitted(workers=2)
    .started(caps={"sparkConf": {"spark.dynamicAllocation.maxExecutors": "2"}})
    .running()
)
NEW_SPOT = {"metadata": {"generation": 2}, "spec": {"nodeLabels": {"pool": "new"}}}

CASES = {
    "an edit that keeps the shape is accepted": (RUNNING.edited(HARMLESS), ACCEPTED),
    "so is one of a field that sizing reads": (
        RUNNING.edited({"sparkConf": {"spark.executor.cores": "1"}}),
        ACCEPTED,
    ),
    "an edit that changes the shape is not": (RUNNING.resized(5), REQUEUED),
    "nor is one that cannot be sized": (RUNNING.edited(UNSIZABLE), REQUEUED),
    "even if the last one could not be either": (
        RUNNING.workload_annotated({names.SIZED_FROM_ANNOTATION: "earlier:unsizable"})
        .edited(UNSIZABLE)
        .resized(100),
        REQUEUED,
    ),
    "nor is a label that would hide its next pods": (
        a_running_job(KubeflowApplications()).labelled({KubeflowApplications.kind.pod_label: "other"}),
        REQUEUED,
    ),
    "new rules that size it larger stop nothing": (RUNNING.sized_by(larger), ACCEPTED),
    "nor do new rules that refuse it": (RUNNING.unsizable_by_new_rules(), ACCEPTED),
    "a harmless edit under larger sizes stops nothing": (RUNNING.edited(HARMLESS).sized_by(larger), ACCEPTED),
    "nor does one under a refusal": (RUNNING.edited(HARMLESS).unsizable_by_new_rules(), ACCEPTED),
    **{
        f"a minimum of {value} stops no run": (with_minimum(value).edited(HARMLESS), ACCEPTED)
        for value in ("0", "3", "many", None)
    },
    **{
        f"a minimum of {value} hides no growth": (with_minimum(value).resized(100), REQUEUED)
        for value in ("0", "3", "many", None)
    },
    "a dynamic run that an earlier Usher capped runs on": (CAPPED_DYNAMIC, RUNS_ON),
    "losing the cap is growth": (CAPPED.resized(4), REQUEUED),
    "so is outranking it by another field": (CAPPED.edited(DYNAMIC), REQUEUED),
    "so is a starting count above the cap": (
        CAPPED_DYNAMIC.edited({"sparkConf": {"spark.dynamicAllocation.initialExecutors": "4"}}),
        REQUEUED,
    ),
    "a move to another pool is stopped": (MOVED, REQUEUED),
    "also without its marks": (MOVED.without_marks(), REQUEUED),
    "also with a forged mark": (with_mark(MOVED, {"placed": ON_DEMAND}), REQUEUED),
    "also with no record at all": (unrecorded(MOVED).without_marks(), REQUEUED),
    "also with a forged mark for its only record": (
        with_mark(unrecorded(MOVED), {"placed": ON_DEMAND}),
        REQUEUED,
    ),
    "a forged mark hides no growth": (GROWN, REQUEUED),
    "not even as the only record": (unrecorded(GROWN), REQUEUED),
    "the loss of its marks alone stops nothing": (CAPPED.without_marks(), RUNS_ON),
    "nor does an edited flavor": (
        ON_SPOT.without_marks().having(RESOURCE_FLAVORS, "spot", **NEW_SPOT),
        RUNS_ON,
    ),
    "a lost record is rebuilt from the mark": (unrecorded(CAPPED), writes(Action.RECORD_START)),
    "or else from the Workload": (unrecorded(CAPPED).without_marks(), writes(Action.RECORD_START)),
    "a run whose record cannot be rebuilt is stopped": (
        unrecorded(CAPPED).refusing(Action.RECORD_START),
        REQUEUED,
    ),
    "a run of format version 1 gets a record": (of_version_1(QUEUED), writes(Action.RECORD_START)),
    "even if its flavor has been edited since": (
        of_version_1(QUEUED).having(RESOURCE_FLAVORS, "spot", **NEW_SPOT),
        writes(Action.RECORD_START),
    ),
    "or deleted": (of_version_1(QUEUED).lacking(RESOURCE_FLAVORS), writes(Action.RECORD_START)),
    "but not if it has grown": (of_version_1(QUEUED).lacking(RESOURCE_FLAVORS).resized(50), REQUEUED),
    "an unsuspend in place of Usher's start is stopped": (ADMITTED.unsuspended(), REQUEUED),
    "and blames no policy if that start was recorded": (ADMITTED.start_recorded().unsuspended(), REQUEUED),
    "a start that a policy rewrote fails at once": (as_placed(MOVED), FAILED_TO_START),
    "a placement that is reverted is tried again": (REVERTED, REQUEUED),
    "and fails the third time": (REVERTED.annotated(TWO_LOSSES), FAILED_TO_START),
    "unless the start is long ago": (RUNNING.edited({"executorSpec": None}).annotated(TWO_LOSSES), REQUEUED),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want


def test_an_event_finds_the_workload_of_version_1_though_its_job_has_lost_its_marks():
    unmarked = of_version_1(QUEUED).in_state(None)
    assert decided(unmarked.quick()).action is Action.RECORD_START
