"""The lives of a driver pod, and of an executor in client mode. The job has four slots."""

from functools import partial

from tests.faults.elastic.scenarios import Scenario, Stage, extra, guaranteed
from tests.faults.promises import deleting


class DriverStage(Stage):
    """An empty namespace."""

    def __init__(self, rig):
        self.rig = rig
        rig.clear()

    @staticmethod
    def excuses(what, call, reason):
        """Sizing a job reads things that Usher may lack the right to, and it says so."""
        return what == "403" and not call.writes and reason.endswith("Unreadable")

    def summary(self):
        pod = self.rig.subject.pod
        driver = {"driver": "terminating" if deleting(pod) else self.job.state()} if pod else {}
        return driver | super().summary()


class NotebookStage(DriverStage):
    @property
    def job(self):
        return self.rig.notebook


_driver, _client = partial(Scenario, stage=DriverStage), partial(Scenario, stage=NotebookStage)
QUEUED = (("job.arrive",),)
RUNNING = (*QUEUED, ("job.admit",), ("job.launch",), *guaranteed(1))
GONE = (("job.depart",), ("job.reap",))
SCENARIOS = {
    "a late ConfigMap": _driver(
        (), (("job.arrive", 1, "faults-low", False), ("job.add_settings",)), {"driver": "Pending"}
    ),
    "start": _driver(QUEUED, RUNNING[1:], {"driver": "Running", 1: "guaranteed"}),
    "eviction before the start": _driver(QUEUED, (("job.admit_and_evict",),), {"driver": "Pending"}),
    "eviction": _driver(RUNNING, (("job.evict",), ("remove", 1), ("job.reap",)), {}),
    "finish with executors left": _driver(
        (*RUNNING, *guaranteed((2, 3, 4)), *extra(5, "on-demand")),
        (("job.conclude",), ("remove", (1, 2, 3, 4)), ("end", 5)),
        {"driver": "Finished", 5: "ended"},
    ),
    "delete while it waits": _driver(QUEUED, (("job.depart",),), {}),
    "delete, and a new driver of its name": _driver(
        RUNNING,
        (("delete", 1), *GONE, ("job.arrive", 2), ("job.admit",), ("remove", 1)),
        {"driver": "Running"},
    ),
    "client mode": _client((), (*extra(1, "on-demand"), ("evict", 1), ("remove", 1)), {}),
    "client mode, and a lost block": _client(
        extra((1, 2)), (("delete_block", 1),), dict.fromkeys((1, 2), "terminating")
    ),
    "client mode, beyond its promotions": _client(
        (*extra((1, 2, 3, 4)), *extra(5)),
        (("pass_time",), ("remove", (1, 2, 3, 4))),
        {5: "promoted extra"},
    ),
}
