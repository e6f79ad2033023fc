"""One random history of an elastic job and its executors."""

from random import Random

from tests.faults import moves as job_moves
from tests.faults.elastic import moves
from tests.faults.history import FAULTS
from tests.faults.promises import admissible
from tests.faults.replica import at
from tests.harness.wire import stall


class ElasticHistory:
    """Every write has an event, Usher's own too. They wait in the store until they are delivered or lost."""

    def __init__(self, rig, seed):
        self.rig, self.random, self.late = rig, Random(seed), []
        self.job, self.events = rig.subject, rig.store.events
        rig.first.notify(self.job.arrive(self.random.choice([1, 2]), "faults-low"))
        rig.first.notify(self.job.admit())
        self.job.launch()
        rig.settle()
        self.events.clear()

    def step(self):
        self.move()
        deliveries = {
            self.wait: 3,
            self.lose: 2,
            self.deliver: 6,
            self.deliver_late: 1,
            self.settle: 1,
            self.fail: 2,
            self.race: 5,
        }
        (delivery,) = self.random.choices(list(deliveries), list(deliveries.values()))
        print(f"  {delivery.__name__}")
        delivery()

    def move(self):
        job, random = self.job, self.random
        runs = job.uid and job.phase == "running" and not job.suspended()
        possible = moves.possible(job, random)
        onward = [] if runs else _onward(job)
        if onward and random.random() < 0.6:
            possible = onward
        elif not possible or random.random() < (0.04 if runs else 0.5):
            possible = [(1, *job_moves.choose(job, random))]
        elif runs and random.random() < 0.05:
            possible = [
                (2, "prioritize", lambda: job.prioritize(random.choice(["faults-low", "faults-high"]))),
                (2, "suspend", job.suspend),
                (2 * job.has_quota(), "evict", job.evict),
                (0.5, "finish", job.conclude),
                (0.5, "delete", job.depart),
            ]
        ((_, name, move),) = random.choices(possible, [weight for weight, *_ in possible])
        print(name)
        move()

    def wait(self):
        pass

    def lose(self):
        self.late += self.events
        self.events.clear()

    def deliver(self, replica=None, sabotage=None):
        self.random.shuffle(self.events)
        (replica or self.rig.first).drain(sabotage=sabotage)

    def deliver_late(self):
        for event in self.random.sample(self.late, min(3, len(self.late))):
            self.rig.first.notify(*event, self.random.choice(["resource", "ref"]))

    def settle(self):
        self.lose()
        self.rig.settle()

    def fail(self):
        position, name = self.random.randrange(9), self.random.choice(list(FAULTS))
        print(f"    {name} at request {position}")
        self.deliver(sabotage=at(position, FAULTS[name]))

    def race(self):
        def meanwhile():
            print(f"    before request {position}:")
            # The stalled replica's event comes to the other one too, as a redelivery would.
            self.events[:0] = waiting
            for _ in range(self.random.randint(1, 5)):
                if self.random.random() < 0.7:
                    self.deliver(self.rig.second)
                self.move()
            self.deliver(self.rig.second) if self.random.random() < 0.7 else self.lose()
            print("    it goes on")

        position, waiting = self.random.randrange(1, 7), list(self.events)
        self.deliver(sabotage=at(position, stall(meanwhile)))


def _onward(job):
    """Executors need a job that runs, which the other moves would seldom let it do for long."""
    moves = [(1, *duty) for duty in job_moves.duties(job).items()]
    return [*moves, (1, "admit", job.admit)] if job.uid and admissible(job.workload()) else moves
