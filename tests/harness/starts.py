"""What it costs to start a job, just after another one, with every event that this causes delivered."""

from unittest.mock import patch

from tests.harness.usher import Usher
from usher_core.engine import cache
from usher_core.model.resources import LIMIT_RANGES


def _a_class(ns):
    return ns.workload_priority_class(ns.name, 1)["metadata"]["name"]


def _a_class_and_a_limit_range(ns):
    ns.create(LIMIT_RANGES, "limits", spec={"limits": [{"type": "Container", "max": {"cpu": "64"}}]})
    return _a_class(ns)


DEFAULTS = {
    "with a class and a LimitRange": _a_class_and_a_limit_range,
    "with a class": _a_class,
    "with neither": lambda ns: None,
}
"""Each gives the class for the jobs to name."""


def requests_to_start(ns, kueue, priority):
    usher = Usher.of(ns, warm=True)
    ns.flavor(ns.name)
    ns.queue([ns.name])
    ns.activate_queue()

    def start(name):
        usher.notify(ns.submit(name, priority=priority), "add")
        usher.notify(ns.workload(name), "add")
        kueue.admit(name, flavors=dict.fromkeys(("driver", "executor"), ns.name))
        usher.notify(ns.workload(name))
        usher.notify(ns.job(name))
        assert ns.state(name) == "Running"

    # So that the count does not depend on the machine's speed.
    with patch.object(cache, "ANSWER_SECONDS", 3600):
        start("first")
        return usher.requests_during(lambda: start("second"))
