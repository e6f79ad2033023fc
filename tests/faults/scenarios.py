"""The main scenarios, and how to play one with a fault in it and compare it with a clean run."""

from collections import Counter
from dataclasses import dataclass
from operator import methodcaller as move

import pytest

from tests.faults.promises import deleting
from tests.faults.replica import at
from tests.faults.rig import EXHAUSTIVE
from tests.harness.jobs import JOBS
from usher_core.model import names
from usher_core.model.kind import SuspendEffect
from usher_core.model.manifest import dig


@dataclass(frozen=True)
class Scenario:
    given: tuple
    acts: tuple
    """Usher gets one event after each."""
    state: str | None
    stops: bool = False


def _recreate(job):
    departed = job.depart()
    job.arrive()
    return departed


def _stop(job):
    job.reap()
    return job.wind_down()


QUEUED = (move("arrive", 1, "faults-low"),)
RUNNING = (*QUEUED, move("admit"), move("launch"))
SCENARIOS = {
    "queue": Scenario((), (move("arrive"),), "Pending"),
    "start": Scenario(QUEUED, (move("admit"), move("launch")), "Running"),
    "start off its plan": Scenario(QUEUED, (move("admit", None, "on-demand"), move("launch")), "Running"),
    "priority change": Scenario(QUEUED, (move("prioritize", "faults-high"),), "Pending"),
    "missing class": Scenario((), (move("arrive", 1, "faults-absent"),), "Waiting"),
    "reshape pending": Scenario(QUEUED, (move("resize", 3),), "Pending"),
    "reshape reserved": Scenario(QUEUED, (lambda job: job.admit() and job.resize(3),), "Pending"),
    "reshape running": Scenario(RUNNING, (move("resize", 3), _stop), "Pending", stops=True),
    "eviction": Scenario(RUNNING, (move("evict"), _stop), "Pending", stops=True),
    "eviction during a submission": Scenario(
        (*QUEUED, move("admit"), move("begin_submit")),
        (move("evict"), move("finish_submit"), _stop),
        "Pending",
        stops=True,
    ),
    "finish": Scenario(RUNNING, (move("conclude"), move("reap")), "Finished"),
    "delete": Scenario(RUNNING, (move("depart"), move("reap")), None),
    "recreate": Scenario(RUNNING, (_recreate, move("reap")), "Pending"),
    "workload deleted": Scenario(RUNNING, (move("delete_workload"), _stop), "Pending", stops=True),
    "label lost": Scenario(QUEUED, (move("move_to", None),), None),
    "placement conflict": Scenario((move("arrive", pinned="mine"),), (move("admit"),), "SchedulingFailure"),
}

every_scenario = pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=list(SCENARIOS))


@dataclass(frozen=True)
class Run:
    outcome: str
    tally: Counter
    warned: list
    requests: list
    """Each as (act, position, call)."""


def arrange(rig, scenario):
    rig.clear()
    for given in scenario.given:
        rig.first.notify(given(rig.subject))
    rig.tally.clear()


def play(rig, scenario, act=None, position=None, fault=None):
    """Nothing is redelivered, so only the sweep can repair what the fault leaves."""
    arrange(rig, scenario)
    rig.acts, requests = list(scenario.acts), []
    while rig.acts:
        number = len(scenario.acts) - len(rig.acts)
        sabotage = at(position, fault) if number == act else None
        act_out(rig, rig.first, sabotage)
        requests += [(number, *numbered) for numbered in enumerate(rig.first.calls)]
        if sabotage:
            assert len(rig.first.calls) > position, "the fault was never reached"
        if sabotage or not rig.acts:
            rig.settle()
    return requests


def act_out(rig, replica, sabotage=None):
    # If no event tells of a pod's end, the Broker redelivers the one that got a 503.
    rig.event = rig.acts.pop(0)(rig.subject) or rig.event
    replica.notify(rig.event, rig.action_for(rig.event), sabotage=sabotage)


def clean_run(rig, scenario):
    requests = play(rig, scenario)
    runs_on = scenario.stops and rig.ns.kind.suspend_effect is SuspendEffect.NOTHING
    assert (rig.subject.state() if rig.subject.uid else None) == ("Finished" if runs_on else scenario.state)
    return Run(_outcome(rig.subject), rig.tally.copy(), list(rig.warned), requests)


def compare(rig, clean, *, forbidden):
    assert _outcome(rig.subject) == clean.outcome
    assert rig.tally["POST"] <= clean.tally["POST"], "more Workloads were created"
    assert rig.tally["DELETE"] <= clean.tally["DELETE"], "more Workloads were deleted"
    assert len(rig.warned) == len(set(rig.warned)), f"a repeated Warning: {rig.warned}"
    unreadable = ["PriorityClassUnreadable", "PodDefaultsUnreadable"] if forbidden else []
    assert set(rig.warned) <= {*clean.warned, *unreadable}


def check(rig, scenario, clean, trials):
    """Each trial is (request, name, fault)."""
    for (act, position, call), name, fault in trials:
        try:
            play(rig, scenario, act, position, fault)
            compare(rig, clean, forbidden=name == "403")
        except AssertionError as failure:
            failure.add_note(f"With {name} at request {position} ({call}) of act {act}.")
            raise


def share(rig, trials, *, first, further):
    """Every `first`th trial for the first kind; every `further`th for the others, each at its own offset."""
    index = JOBS.index(rig.ns.jobs)
    stride = 1 if EXHAUSTIVE else further if index else first
    if stride is None:
        return []
    return trials[(index + len(trials) // 2) % min(stride, len(trials)) :: stride]


def _outcome(job):
    """What two runs must agree on."""
    shown = [job.manifest()["spec"], job.state(), job.message()] if job.uid else []
    text = repr([shown, [_gist(workload) for workload in job.rig.workloads()]])
    # The name is a hash of the job's UID.
    return text.replace(dig(job.workload(), "metadata", "name") or "\0", "WORKLOAD")


def _gist(workload):
    conditions = dig(workload, "status", "conditions") or ()
    return (
        workload["spec"],
        sorted((c["type"], c["status"], c["reason"]) for c in conditions),
        dig(workload, "status", "admission"),
        workload["metadata"].get("finalizers"),
        dig(workload, "metadata", "annotations", names.RELEASING_ANNOTATION),
        deleting(workload),
    )
