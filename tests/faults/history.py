"""One random history: each step is a move, and then something that becomes of its event."""

import os
from random import Random

from tests.faults import moves
from tests.faults.replica import at
from tests.faults.rig import EXHAUSTIVE
from tests.harness.wire import ERRORS, crash, stall

HISTORIES = int(os.environ.get("USHER_TEST_HISTORIES", 200 if EXHAUSTIVE else 4))
FAULTS = {**ERRORS, "crash": crash}


class History:
    def __init__(self, rig, seed):
        self.rig, self.random, self.events = rig, Random(seed), []
        self.job = rig.subject

    def step(self):
        self.move()
        deliveries = {
            self.lose: 2,
            self.deliver: 7,
            self.repeat: 1,
            self.sweep: 1,
            self.fail: 3,
            self.race: 3,
        }
        (delivery,) = self.random.choices(list(deliveries), list(deliveries.values()))
        print(f"  {delivery.__name__}")
        delivery()

    def move(self):
        # A race needs several moves of one job in a row.
        if self.random.random() < 0.15:
            self.job = self.random.choice(list(self.rig.tracked.values()))
        name, move = moves.choose(self.job, self.random)
        print(f"{self.job.name[-5:]}: {name}")
        if changed := move():
            self.events.append(changed)

    def send(self, event, replica=None, sabotage=None):
        mode = self.random.choice(["resource", "resource", "ref"])
        (replica or self.rig.first).notify(event, self.rig.action_for(event), mode, sabotage=sabotage)

    def lose(self):
        pass

    def deliver(self):
        self.send(self.events[-1])

    def repeat(self):
        self.send(self.random.choice(self.events))

    def sweep(self):
        self.rig.first.sweep()

    def fail(self):
        position, name = self.random.randrange(9), self.random.choice(list(FAULTS))
        print(f"    {name} at request {position}")
        self.send(self.events[-1], sabotage=at(position, FAULTS[name]))

    def race(self):
        def meanwhile():
            print(f"    before request {position}:")
            for _ in range(self.random.randint(1, 3)):
                self.move()
                if self.random.random() < 0.7:
                    self.send(self.events[-1], self.rig.second)
            print("    it goes on")

        position = self.random.randrange(1, 9)
        self.send(self.events[-1], sabotage=at(position, stall(meanwhile)))
