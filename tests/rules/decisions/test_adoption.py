"""A job that has no Workload of Usher's."""

from unittest.mock import ANY

from tests.harness.jobs import RenderJobs
from tests.rules.decisions.decision import decided, looks_again, rests, rows, warns, writes
from tests.rules.decisions.situation import ADMITTED, CAPPED, NEW, QUEUED, RUNNING, a_job
from usher_core.model import names
from usher_core.model.names import Action, Reason, State
from usher_core.model.resources import WORKLOADS
from usher_core.model.workload import workload_names

UNSUSPENDED = NEW.unsuspended()
NO_SUSPEND_FIELD = a_job(RenderJobs(hold={"applies": "false"}))
ITS_NAME, ITS_OLD_NAME = workload_names(NEW.snapshot.ref, "first")


def beside(situation, name, job_uid, **labels):
    metadata = {"labels": {names.JOB_UID_LABEL: job_uid, **labels}}
    return situation.having(
        WORKLOADS, name, metadata=metadata, spec=ADMITTED.workload["spec"], status=ADMITTED.workload["status"]
    )


CASES = {
    "a suspended job gets a Workload": (
        NEW,
        writes(
            Action.CREATE_WORKLOAD,
            State.PENDING,
            spec={"queueName": "team", "podSets": {"driver": 1, "executor": 2}, "priority": 0},
        ),
    ),
    "one without a queue label is left alone": (UNSUSPENDED.unlabelled(), rests()),
    "one that is unsuspended but has not started is suspended": (
        UNSUSPENDED,
        writes(Action.SUSPEND, spec={"suspend": True}, event=Reason.SUSPENDED),
    ),
    "one that cannot be suspended fails": (
        UNSUSPENDED.refusing(Action.SUSPEND),
        warns(State.SCHEDULING_FAILURE, Reason.SCHEDULING_FAILURE),
    ),
    "one without a hold field fails": (
        NO_SUSPEND_FIELD,
        warns(State.SCHEDULING_FAILURE, Reason.SCHEDULING_FAILURE),
    ),
    "one that already runs is never killed": (
        UNSUSPENDED.reporting("running"),
        warns(State.RUNNING, Reason.RUNNING_OUTSIDE_QUOTA),
    ),
    "nor is one whose pods alone show that it runs": (
        UNSUSPENDED.with_pods(),
        warns(State.RUNNING, Reason.RUNNING_OUTSIDE_QUOTA),
    ),
    "nor is it later": (UNSUSPENDED.running().marked(), rests(State.RUNNING, Reason.RUNNING_OUTSIDE_QUOTA)),
    "one that runs although Usher had held it is stopped": (
        QUEUED.workload_gone().unsuspended().running(),
        writes(Action.STOP, State.STOPPING, spec={"suspend": True}),
    ),
    "one that Usher started and that has lost its Workload is stopped": (
        RUNNING.workload_gone(),
        writes(Action.STOP, State.STOPPING, spec={"suspend": True}),
    ),
    "it gets no new Workload while its pods live": (
        RUNNING.workload_gone().stopping().marked(),
        looks_again(State.STOPPING),
    ),
    "it gets its own spec back first": (
        RUNNING.workload_gone().stopped(),
        writes(Action.RESTORE, spec={"driverSpec": None, "executorSpec": None, "sparkConf": ANY}),
    ),
    "and then a new Workload": (
        RUNNING.workload_gone().stopped().restored(),
        writes(Action.CREATE_WORKLOAD, State.PENDING),
    ),
    "a placement mark that was copied from another job undoes nothing": (
        NEW.annotated(
            {names.PLACEMENT_ANNOTATION: CAPPED.job["metadata"]["annotations"][names.PLACEMENT_ANNOTATION]}
        ),
        writes(
            Action.CREATE_WORKLOAD,
            State.PENDING,
            spec={"queueName": "team", "podSets": {"driver": 1, "executor": 2}, "priority": 0},
        ),
    ),
    "a job that has another integration's Workload is left to it": (
        beside(NEW, "theirs", "first"),
        warns(State.WAITING, Reason.FOREIGN_WORKLOAD),
    ),
    "and is not suspended": (
        beside(UNSUSPENDED, ITS_NAME, "first"),
        warns(State.RUNNING, Reason.FOREIGN_WORKLOAD),
    ),
    "another job's admission under its Workload's name starts nothing": (
        beside(NEW, ITS_NAME, "other", **{names.MANAGED_LABEL: "true"}),
        warns(State.WAITING, Reason.FOREIGN_WORKLOAD),
    ),
    "nor does one under its name in format version 1": (
        beside(NEW, ITS_OLD_NAME, "other", **{names.MANAGED_LABEL: "true"}),
        writes(Action.CREATE_WORKLOAD, State.PENDING),
    ),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want
