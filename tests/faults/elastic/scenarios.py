"""The lives of executors, and how to play one with a fault in it and compare it with a clean run.

The job has one place. Executors are named by number, and each act is followed by all of its events.
"""

from dataclasses import dataclass

from tests.faults.elastic.facts import is_gated, is_promoted, is_yielding, losses, name, returned, slots
from tests.faults.promises import deleting, has_quota
from tests.faults.replica import at, first
from tests.harness.wire import ERRORS, crash, stall
from usher_core.model.manifest import dig


class Stage:
    """A running job with no executors."""

    guaranteed = 1

    def __init__(self, rig):
        self.rig = rig
        if self._is_reusable():
            # A start costs more than most scenarios do.
            for pod in rig.executors.pods():
                rig.executors.remove(pod)
            rig.second.drain()
        else:
            self._start()
        rig.store.events.clear()
        rig.warned.clear()

    def _is_reusable(self):
        rig = self.rig
        if not (rig.only_executors_changed and self.job.uid and rig.staged == (self.job, self.guaranteed)):
            return False
        return not (returned(self.job.workload()) or losses(self.job.workload()).get("crashed"))

    def _start(self):
        rig = self.rig
        rig.clear()
        rig.first.notify(self.job.arrive(self.guaranteed, "faults-low"))
        rig.first.notify(self.job.admit())
        self.job.launch()
        self.play(*placed(1), ("remove", 1))
        rig.staged, rig.only_executors_changed = (self.job, self.guaranteed), True

    @property
    def job(self):
        return self.rig.subject

    def pod(self, number):
        return self.rig.store.get("pods", f"{self.job.name}-exec-{number}")

    def extra(self, number):
        return self.rig.executors.extra(self.pod(number))

    def slots(self):
        return [int(holder.rpartition("-")[2]) for holder in slots(self.job.workload())]

    def do(self, verb, *arguments):
        """Make a move of the job, the rival or the rig, or of the executor whose number comes first."""
        actor, dot, move = verb.partition(".")
        if dot:
            self.rig.staged = None
            actors = {"job": self.job, "rival": self.rig.rival, "rig": self.rig}
            return getattr(actors[actor], move)(*arguments)
        (number, *rest), move = arguments, getattr(self.rig.executors, verb)
        if verb == "request":
            return move(self.job, f"{self.job.name}-exec-{number}", *rest)
        return move(
            self.pod(number) if verb in ("run", "end", "delete", "remove") else self.extra(number), *rest
        )

    def play(self, *acts, replica=None):
        for act in acts:
            self.do(*act)
            (replica or self.rig.second).drain()

    @staticmethod
    def excuses(what, call, reason):
        """Whether this fault at this request may cause a warning that a clean run lacks."""
        return False

    def summary(self):
        """Of each executor: where its quota is, or that it waits for some."""
        return {int(name(pod).rpartition("-")[2]): self._standing(pod) for pod in self.rig.executors.pods()}

    def _standing(self, pod):
        extra = self.rig.executors.extra(pod)
        if deleting(pod):
            return "terminating"
        if is_gated(pod) and not extra:
            return "yielding" if is_yielding(pod) else "gated"
        if extra:
            return "promoted " * is_promoted(extra) + ("queued" if is_gated(pod) else "extra")
        return "placed" if name(pod) in slots(self.job.workload()) else "ended"


class WideStage(Stage):
    guaranteed = 3


def placed(number):
    return ("request", number), ("run", number)


def extra(number, pool="spot"):
    return ("request", number), ("admit", number, pool), ("run", number)


@dataclass(frozen=True)
class Scenario:
    given: tuple
    acts: tuple
    summary: dict
    stage: type = Stage
    losses: int = 0


_BUSY = (*placed(1), *extra(2), ("request", 3))
_RIVAL = ("rig.add_rival",)
_CONTESTED = (*placed(1), ("request", 2), _RIVAL)
_STOP = (("job.wind_down",), ("job.reap",), ("remove", 1))
SCENARIOS = {
    "a place": Scenario((), (*placed(1), ("end", 1)), {1: "ended"}),
    "an extra": Scenario(placed(1), (*extra(2, "on-demand"), ("delete", 2), ("remove", 2)), {1: "placed"}),
    "an oversized one": Scenario((), (("request", 1, True), ("admit", 1), ("run", 1)), {1: "promoted extra"}),
    "free places go back": Scenario(
        placed(1),
        (("request", 2, True), ("request", 3), ("request", 4), ("remove", 2)),
        {1: "placed", 3: "promoted queued", 4: "promoted queued"},
        WideStage,
    ),
    "places are enlarged for a rival": Scenario(
        (_RIVAL,),
        (("request", 1, True), ("request", 2, True)),
        {1: "placed", 2: "promoted queued"},
        WideStage,
    ),
    "an extra yields": Scenario(_CONTESTED, (("admit", 2),), {1: "placed", 2: "yielding"}),
    "the rival leaves": Scenario(
        (*_CONTESTED, ("admit", 2)), (("rival.depart",),), {1: "placed", 2: "queued"}
    ),
    "a crash": Scenario(placed(1), (("end", 1, "Failed"), ("remove", 1)), {}, losses=1),
    "a new attempt": Scenario(
        _BUSY,
        (("job.report", "restarting"), ("job.reap",), ("job.launch",)),
        dict.fromkeys((1, 2), "terminating"),
    ),
    "a waiting one takes a place": Scenario((*placed(1), ("request", 2)), (("remove", 1),), {2: "placed"}),
    "a running one moves": Scenario((*placed(1), *extra(2)), (("remove", 1),), {2: "placed"}),
    "an extra is evicted": Scenario(
        (*placed(1), *extra(2)), (("evict", 2), ("remove", 2)), {1: "placed"}, losses=1
    ),
    "a check fails": Scenario(
        (*placed(1), ("request", 2), ("admit", 2, "spot", "Pending")),
        (("evict", 2, "AdmissionCheck"),),
        {1: "placed", 2: "queued"},
    ),
    "an extra loses its Workload": Scenario(
        (*placed(1), *extra(2)), (("delete_extra", 2),), {1: "placed", 2: "terminating"}
    ),
    "priority change": Scenario(
        _BUSY, (("job.prioritize", "faults-high"),), {1: "placed", 2: "extra", 3: "queued"}
    ),
    "pause": Scenario(_BUSY, (("job.suspend",),), {1: "placed", 2: "extra", 3: "queued"}),
    "eviction": Scenario(_BUSY, (("job.evict",), *_STOP, ("remove", 2)), {}),
    "finish": Scenario(_BUSY, (("job.conclude",), ("job.reap",), ("remove", 1), ("end", 2)), {2: "ended"}),
    "delete": Scenario(_BUSY, (("job.depart",), ("job.reap",), ("remove", 1), ("remove", 2)), {3: "gated"}),
}


def play(rig, scenario, act=None, position=None, fault=None):
    """Nothing is redelivered, so only the sweep can repair what the fault leaves.

    `fault(stage, acts)` gives the fault, which may play the acts that are left.
    """
    stage = scenario.stage(rig)
    stage.play(*scenario.given)
    rig.tally.clear()
    acts, requests = list(scenario.acts), []
    while acts:
        number = len(scenario.acts) - len(acts)
        stage.do(*acts.pop(0))
        rig.first.drain(sabotage=at(position, fault(stage, acts)) if number == act else None)
        requests += [(number, *numbered) for numbered in enumerate(rig.first.calls)]
        if number == act:
            assert len(rig.first.calls) > position, "the fault was never reached"
            rig.store.events.clear()
            rig.settle()
    writes = rig.tally["write"]
    rig.settle()
    assert fault or rig.tally["write"] == writes, "the events left work for the sweep"
    assert (stage.summary(), rig.tally["loss"]) == (scenario.summary, scenario.losses)
    return requests, _outcome(rig)


def play_crashing(rig, scenario):
    """With a crash after every write, and the same events again after each."""
    stage = scenario.stage(rig)
    stage.play(*scenario.given)
    rig.tally.clear()
    announced = set()

    def changes_something(call):
        """An Event that exists is sent again, and refused, until the write after it has been made."""
        if call.plural != "events":
            return call.writes
        is_new = call.body["metadata"]["name"] not in announced
        announced.add(call.body["metadata"]["name"])
        return is_new

    for act in scenario.acts:
        stage.do(*act)
        while rig.store.events:
            event = rig.store.events.pop(0)
            if rig.first.notify(*event, sabotage=first(changes_something, crash)) is None:
                rig.store.events.insert(0, event)
            assert rig.tally["write"] < 60, "the writes do not settle"
    rig.settle()
    assert (stage.summary(), rig.tally["loss"]) == (scenario.summary, scenario.losses)
    return _outcome(rig)


def check(rig, scenario, trials_for):
    """`trials_for(requests)` gives each trial as (request, name, fault)."""
    requests, clean = play(rig, scenario)
    assert play_crashing(rig, scenario) == clean
    for (act, position, call), what, fault in trials_for(requests):
        try:
            *outcome, warned = play(rig, scenario, act, position, fault)[1]
            warned = [reason for reason in warned if not scenario.stage.excuses(what, call, reason)]
            assert (*outcome, warned) == clean
        except AssertionError as failure:
            failure.add_note(f"With {what} at request {position} ({call}) of act {act}.")
            raise


def possible_trials(rig, requests):
    """Those with a crash, those with an error, and those with a second replica."""
    writes = [request for request in requests if request[2].writes]
    return [
        [(request, "a crash", lambda *_: crash) for request in writes],
        [(request, what, lambda *_, f=f: f) for request in requests for what, f in ERRORS.items()],
        [
            (request, f"a second replica, {to_the_end=}", _overtaken(rig, to_the_end))
            for request in requests
            for to_the_end in (False, True)
        ],
    ]


def _overtaken(rig, to_the_end):
    """The other replica finds the same work, and perhaps does all that follows, before this one goes on."""

    def fault(stage, acts):
        def meanwhile():
            rig.second.sweep()
            rig.second.drain()
            while to_the_end and acts:
                stage.play(acts.pop(0))

        return stall(meanwhile)

    return fault


def _outcome(rig):
    """What two runs must agree on, beside the summary."""
    workloads = [
        (
            workload["metadata"]["ownerReferences"][0]["name"],
            workload["spec"]["priority"],
            has_quota(workload),
            sorted((c["type"], c["status"]) for c in dig(workload, "status", "conditions") or ()),
        )
        for workload in rig.workloads()
    ]
    state = rig.subject.state() if rig.subject.uid else None
    # The Event about losses follows the record that limits its rate, so a crash between them loses it.
    warned = [reason for reason in rig.warned if reason != "ExecutorsCrashed"]
    return state, sorted(workloads), rig.tally["pod deletion"], warned
