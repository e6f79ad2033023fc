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

    def __init__(self, world):
        self.world = world
        if self._is_reusable():
            # A start costs more than most scenarios do.
            for pod in world.executors.pods():
                world.executors.remove(pod)
            world.second.drain()
        else:
            self._start()
        world.store.events.clear()
        world.warned.clear()

    def _is_reusable(self):
        world = self.world
        if not (
            world.only_executors_changed and self.job.uid and world.staged == (self.job, self.guaranteed)
        ):
            return False
        return not (returned(self.job.workload()) or losses(self.job.workload()).get("crashed"))

    def _start(self):
        world = self.world
        world.clear()
        world.first.notify(self.job.arrive(self.guaranteed, "faults-low"))
        world.first.notify(self.job.admit())
        self.job.launch()
        self.play(*placed(1), ("remove", 1))
        world.staged, world.only_executors_changed = (self.job, self.guaranteed), True

    @property
    def job(self):
        return self.world.subject

    def pod(self, number):
        return self.world.store.get("pods", f"{self.job.name}-exec-{number}")

    def extra(self, number):
        return self.world.executors.extra(self.pod(number))

    def slots(self):
        return [int(holder.rpartition("-")[2]) for holder in slots(self.job.workload())]

    def do(self, verb, *arguments):
        """Make a move of the job, the rival or the world, or of the executor whose number comes first."""
        actor, dot, move = verb.partition(".")
        if dot:
            self.world.staged = None
            actors = {"job": self.job, "rival": self.world.rival, "world": self.world}
            return getattr(actors[actor], move)(*arguments)
        (number, *rest), move = arguments, getattr(self.world.executors, verb)
        if verb == "request":
            return move(self.job, f"{self.job.name}-exec-{number}", *rest)
        return move(
            self.pod(number) if verb in ("run", "end", "delete", "remove") else self.extra(number), *rest
        )

    def play(self, *acts, replica=None):
        for act in acts:
            self.do(*act)
            (replica or self.world.second).drain()

    @staticmethod
    def excuses(what, call, reason):
        """Whether this fault at this request may cause a warning that a clean run lacks."""
        return False

    def summary(self):
        """Of each executor: where its quota is, or that it waits for some."""
        return {int(name(pod).rpartition("-")[2]): self._standing(pod) for pod in self.world.executors.pods()}

    def _standing(self, pod):
        extra = self.world.executors.extra(pod)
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
_RIVAL = ("world.add_rival",)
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


def play(world, scenario, act=None, position=None, fault=None):
    """Nothing is redelivered, so only the sweep can repair what the fault leaves.

    `fault(stage, acts)` gives the fault, which may play the acts that are left.
    """
    stage = scenario.stage(world)
    stage.play(*scenario.given)
    world.tally.clear()
    acts, requests = list(scenario.acts), []
    while acts:
        number = len(scenario.acts) - len(acts)
        stage.do(*acts.pop(0))
        world.first.drain(sabotage=at(position, fault(stage, acts)) if number == act else None)
        requests += [(number, *numbered) for numbered in enumerate(world.first.calls)]
        if number == act:
            assert len(world.first.calls) > position, "the fault was never reached"
            world.store.events.clear()
            world.settle()
    writes = world.tally["write"]
    world.settle()
    assert fault or world.tally["write"] == writes, "the events left work for the sweep"
    assert (stage.summary(), world.tally["loss"]) == (scenario.summary, scenario.losses)
    return requests, _outcome(world)


def play_crashing(world, scenario):
    """With a crash after every write, and the same events again after each."""
    stage = scenario.stage(world)
    stage.play(*scenario.given)
    world.tally.clear()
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
        while world.store.events:
            event = world.store.events.pop(0)
            if world.first.notify(*event, sabotage=first(changes_something, crash)) is None:
                world.store.events.insert(0, event)
            assert world.tally["write"] < 60, "the writes do not settle"
    world.settle()
    assert (stage.summary(), world.tally["loss"]) == (scenario.summary, scenario.losses)
    return _outcome(world)


def check(world, scenario, trials_for):
    """`trials_for(requests)` gives each trial as (request, name, fault)."""
    requests, clean = play(world, scenario)
    assert play_crashing(world, scenario) == clean
    for (act, position, call), what, fault in trials_for(requests):
        try:
            *outcome, warned = play(world, scenario, act, position, fault)[1]
            warned = [reason for reason in warned if not scenario.stage.excuses(what, call, reason)]
            assert (*outcome, warned) == clean
        except AssertionError as failure:
            failure.add_note(f"With {what} at request {position} ({call}) of act {act}.")
            raise


def possible_trials(world, requests):
    """Those with a crash, those with an error, and those with a second replica."""
    writes = [request for request in requests if request[2].writes]
    return [
        [(request, "a crash", lambda *_: crash) for request in writes],
        [(request, what, lambda *_, f=f: f) for request in requests for what, f in ERRORS.items()],
        [
            (request, f"a second replica, {to_the_end=}", _overtaken(world, to_the_end))
            for request in requests
            for to_the_end in (False, True)
        ],
    ]


def _overtaken(world, to_the_end):
    """The other replica finds the same work, and perhaps does all that follows, before this one goes on."""

    def fault(stage, acts):
        def meanwhile():
            world.second.sweep()
            world.second.drain()
            while to_the_end and acts:
                stage.play(acts.pop(0))

        return stall(meanwhile)

    return fault


def _outcome(world):
    """What two runs must agree on, beside the summary."""
    workloads = [
        (
            workload["metadata"]["ownerReferences"][0]["name"],
            workload["spec"]["priority"],
            has_quota(workload),
            sorted((c["type"], c["status"]) for c in dig(workload, "status", "conditions") or ()),
        )
        for workload in world.workloads()
    ]
    state = world.subject.state() if world.subject.uid else None
    # The Event about losses follows the record that limits its rate, so a crash between them loses it.
    warned = [reason for reason in world.warned if reason != "ExecutorsCrashed"]
    return state, sorted(workloads), world.tally["pod deletion"], warned
