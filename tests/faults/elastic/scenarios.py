"""The lives of executors, and how to play one with a fault in it and compare it with a clean run.

The job has one slot. Executors are named by number, and each act is followed by all of its events.
"""

from dataclasses import dataclass

from tests.faults.elastic.facts import (
    executors_asked_for,
    is_block,
    is_gated,
    is_live,
    is_promoted,
    is_yielding,
    losses,
    name,
    number,
    priority,
    returned,
    slot_count,
    slots,
)
from tests.faults.promises import deleting, has_quota
from tests.faults.replica import at, first
from tests.harness.wire import ERRORS, crash, stall
from usher_core.model.conditions import ConditionType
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
            self.play(("pass_time",))
            if rig.executors.blocks():
                rig.settle()
            rig.executors.set_clock()
        else:
            self._start()
        rig.store.lose_events()
        rig.first.restart()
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
        self.play(*guaranteed(1), ("remove", 1))
        rig.staged, rig.only_executors_changed = (self.job, self.guaranteed), True

    @property
    def job(self):
        return self.rig.subject

    def pod(self, number):
        return self.rig.store.get("pods", f"{self.job.name}-exec-{number}")

    def block(self, number):
        return self.rig.executors.block_of(self.pod(number))

    def slots(self):
        return _numbers(self.job.workload())

    def blocks(self):
        """Of each block: the number of slots that Kueue charges or is asked for, and their holders."""
        return [
            (slot_count(each) if has_quota(each) else executors_asked_for(each), _numbers(each))
            for each in self.rig.executors.blocks()
        ]

    def priorities(self):
        return list(map(priority, self.rig.executors.blocks()))

    def do(self, verb, *arguments):
        """Make a move of the job, the rival or the rig, or of the executors whose numbers come first."""
        actor, dot, move = verb.partition(".")
        if dot:
            self.rig.staged = None
            actors = {"job": self.job, "rival": self.rig.rival, "rig": self.rig}
            getattr(actors[actor], move)(*arguments)
        elif not arguments:
            getattr(self.rig.executors, verb)()
        else:
            for each in _several(arguments[0]):
                self._move(verb, each, *arguments[1:])

    def _move(self, verb, number, *rest):
        move = getattr(self.rig.executors, verb)
        if verb == "request":
            move(self.job, f"{self.job.name}-exec-{number}", *rest)
        else:
            move(
                self.pod(number) if verb in ("run", "end", "delete", "remove") else self.block(number), *rest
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
        return {number(pod): self._standing(pod) for pod in self.rig.executors.pods()}

    def _standing(self, pod):
        block = self.rig.executors.block_of(pod)
        if deleting(pod):
            return "terminating"
        if not is_live(pod):
            return "ended"
        if block and is_yielding(block):
            return "yielding"
        if block:
            return "promoted " * is_promoted(block) + ("queued" if is_gated(pod) else "extra")
        if is_gated(pod):
            return "gated"
        return "guaranteed" if name(pod) in slots(self.job.workload()) else "without a slot"


class WideStage(Stage):
    guaranteed = 3


def _numbers(workload):
    return [int(holder.rpartition("-")[2]) for holder in slots(workload)]


def _several(numbers):
    return numbers if isinstance(numbers, tuple) else (numbers,)


def guaranteed(numbers):
    return ("request", numbers), ("run", numbers)


def queued(numbers):
    """Return the acts after which these executors wait for one block, which has a slot for each."""
    one, *more = _several(numbers)
    return ("request", numbers), *([("preempt_for", one)] if more else [])


def extra(numbers, pool="spot"):
    return *queued(numbers), ("admit", _several(numbers)[0], pool), ("run", numbers)


def standing(**numbers):
    """Return a summary, given the executors that have each standing."""
    return {each: key.replace("_", " ") for key, some in numbers.items() for each in _several(some)}


@dataclass(frozen=True)
class Scenario:
    given: tuple
    acts: tuple
    summary: dict
    stage: type = Stage
    losses: int = 0
    blocks: list | None = None
    priorities: list | None = None

    def check_end(self, stage):
        assert (stage.summary(), stage.rig.tally["loss"]) == (self.summary, self.losses), stage.summary()
        assert self.blocks in (None, stage.blocks()), stage.blocks()
        assert self.priorities in (None, stage.priorities()), stage.priorities()


_ONE = guaranteed(1)
_BUSY = (*_ONE, *extra((2, 3)), ("request", 4))
_RIVAL = ("rig.add_rival",)
_CONTESTED = (*_ONE, ("request", 2), _RIVAL)
_STOP = (("job.wind_down",), ("job.reap",), ("remove", 1))
_LATER = ("pass_time",)
SCENARIOS = {
    "a slot": Scenario((), (*_ONE, ("end", 1)), {1: "ended"}),
    "a batch in the guarantee": Scenario(
        (), (("request", (1, 2, 3, 4)),), standing(guaranteed=(1, 2, 3), queued=4), WideStage
    ),
    "a block": Scenario(
        _ONE, (*extra((2, 3), "on-demand"), ("delete", 2), ("remove", (2, 3))), {1: "guaranteed"}, blocks=[]
    ),
    "fewer slots than were asked for": Scenario(
        (*_ONE, *queued((2, 3, 4, 5))),
        (("admit", 2, "spot", "Ready", 3), _LATER, ("remove", 2)),
        standing(guaranteed=1, extra=(3, 4), queued=5),
        blocks=[(2, [3, 4]), (1, [])],
    ),
    "a block keeps its usual size, and the next asks for the rest": Scenario(
        (*_ONE, *queued((2, 3, 4))),
        (("admit", 2, "spot", None),),
        standing(guaranteed=1, extra=2, queued=(3, 4)),
        blocks=[(1, [2]), (2, [])],
    ),
    "a refused block shrinks": Scenario(
        (*_ONE, *queued((2, 3))), (("refuse", 2),), standing(guaranteed=1, queued=(2, 3)), blocks=[(1, [])]
    ),
    "empty slots stay, and then go back": Scenario(
        (*_ONE, *extra((2, 3, 4))),
        (("remove", (2, 3)), ("request", 5), _LATER),
        standing(guaranteed=1, extra=(4, 5)),
        blocks=[(2, [4, 5])],
    ),
    "later blocks move up": Scenario(
        (*_ONE, *extra((2, 3)), *extra(4), ("request", 5)),
        (("remove", (2, 3)),),
        standing(guaranteed=1, extra=4, queued=5),
        priorities=[6, 5],
    ),
    "an oversized one": Scenario((), (("request", 1, True), ("admit", 1), ("run", 1)), {1: "promoted extra"}),
    "free slots go back": Scenario(
        _ONE,
        (("request", 2, True), ("remove", 2), ("request", (3, 4, 5)), ("admit", 3)),
        standing(guaranteed=1, promoted_extra=(3, 4), queued=5),
        WideStage,
    ),
    "a block is too large for the promotion that is left": Scenario(
        (*_ONE, ("request", 2, True), ("remove", 2), *extra((3, 4)), *extra((5, 6)), _LATER),
        (("remove", 3), ("request", 7)),
        standing(guaranteed=1, promoted_extra=4, extra=(5, 6), queued=7),
        WideStage,
    ),
    "slots are enlarged for a rival": Scenario(
        (_RIVAL,),
        (("request", 1, True), ("request", 2, True)),
        standing(guaranteed=1, promoted_queued=2),
        WideStage,
    ),
    "a block yields": Scenario(
        _CONTESTED, (("admit", 2), ("evict", 2, "Deactivated")), standing(guaranteed=1, yielding=2)
    ),
    "the rival leaves": Scenario(
        (*_CONTESTED, ("admit", 2)), (("rival.depart",),), standing(guaranteed=1, queued=2)
    ),
    "a crash": Scenario(_ONE, (("end", 1, "Failed"), ("remove", 1)), {}, losses=1),
    "a new attempt": Scenario(
        _BUSY, (("job.report", "restarting"), ("job.reap",), ("job.launch",)), standing(terminating=(1, 2, 3))
    ),
    "a waiting one takes a slot": Scenario((*_ONE, ("request", 2)), (("remove", 1),), {2: "guaranteed"}),
    "a running one moves": Scenario(
        (*_ONE, *extra((2, 3)), _LATER), (("remove", 1),), standing(guaranteed=2, extra=3), blocks=[(1, [3])]
    ),
    "a block is evicted": Scenario(
        (*_ONE, *extra((2, 3))),
        (("evict", 2), ("remove", 2)),
        standing(guaranteed=1, terminating=3),
        losses=2,
        blocks=[(1, [3])],
    ),
    "a check fails": Scenario(
        (*_ONE, ("request", 2), ("admit", 2, "spot", "Pending")),
        (("evict", 2, "AdmissionCheck"),),
        standing(guaranteed=1, queued=2),
    ),
    "a block is lost": Scenario(
        (*_ONE, *extra((2, 3))), (("delete_block", 2),), standing(guaranteed=1, terminating=(2, 3))
    ),
    "priority change": Scenario(
        _BUSY, (("job.prioritize", "faults-high"),), standing(guaranteed=1, extra=(2, 3), queued=4)
    ),
    "pause": Scenario(_BUSY, (("job.suspend",),), standing(guaranteed=1, extra=(2, 3), queued=4)),
    "eviction": Scenario(_BUSY, (("job.evict",), *_STOP, ("remove", (2, 3))), {}),
    "finish": Scenario(
        _BUSY, (("job.conclude",), ("job.reap",), ("remove", (1, 3)), ("end", 2)), {2: "ended"}
    ),
    "delete": Scenario(_BUSY, (("job.depart",), ("job.reap",), ("remove", (1, 2, 3))), {4: "gated"}),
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
    by_events = rig.tally.copy()
    # The scripted Kueue says nothing of a Workload that it does not admit, so the sweep marks that job.
    unanswered = sum(bool(job.uid and job.workload() and not job.state()) for job in rig.tracked.values())
    rig.settle()
    by_sweep = rig.tally - by_events
    # No event regrades a job that has only given back some slots of a block.
    excused = by_sweep["regrading"] if by_events["empty slots given back"] else 0
    assert fault or by_sweep["write"] == excused + unanswered, "the events left work for the sweep"
    scenario.check_end(stage)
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
            status = rig.first.notify(*event, sabotage=first(changes_something, crash))
            if status is None:
                rig.store.events.insert(0, event)
            elif status == 503:
                rig.store.retries.append(event)
            assert rig.tally["write"] < 60, "the writes do not settle"
    rig.settle()
    scenario.check_end(stage)
    return _outcome(rig)


def check(rig, scenario, trials_for, with_crashes=True):
    """`trials_for(requests)` gives each trial as (request, name, fault)."""
    requests, clean = play(rig, scenario)
    if with_crashes:
        assert (crashed := play_crashing(rig, scenario)) == clean, (crashed, clean)
    for (act, position, call), what, fault in trials_for(requests):
        try:
            *outcome, warned = play(rig, scenario, act, position, fault)[1]
            warned = [reason for reason in warned if not scenario.stage.excuses(what, call, reason)]
            assert (*outcome, warned) == clean, (outcome, warned, clean)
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
            "" if is_block(workload) else workload["metadata"]["ownerReferences"][0]["name"],
            workload["spec"]["priority"],
            has_quota(workload),
            sorted(
                (c["type"], c["status"])
                for c in dig(workload, "status", "conditions") or ()
                # Usage is recorded only once a whole second has passed, so two runs may differ in it.
                if c["type"] != ConditionType.USAGE
            ),
        )
        for workload in rig.workloads()
    ]
    state = rig.subject.state() if rig.subject.uid else None
    # The Event about losses follows the record that limits its rate, so a crash between them loses it.
    warned = [reason for reason in rig.warned if reason != "ExecutorsCrashed"]
    return state, sorted(workloads), rig.tally["pod deletion"], warned
