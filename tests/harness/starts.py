"""What it costs to start a job, just after another one, with every event that this causes delivered."""

from unittest.mock import patch

from usher_core.engine import cache
from usher_core.model.resources import LIMIT_RANGES


def _a_class(world):
    return world.workload_priority_class(world.namespace, 1)["metadata"]["name"]


def _a_class_and_a_limit_range(world):
    world.create(LIMIT_RANGES, "limits", spec={"limits": [{"type": "Container", "max": {"cpu": "64"}}]})
    return _a_class(world)


DEFAULTS = {
    "with a class and a LimitRange": _a_class_and_a_limit_range,
    "with a class": _a_class,
    "with neither": lambda world: None,
}
"""Each gives the class for the jobs to name."""


def requests_to_start(world, priority):
    usher = world.replica(warm=True)
    world.flavor(world.namespace)

    def start(name):
        usher.notify(world.submit(name, priority=priority), "add")
        usher.notify(world.workload(name), "add")
        usher.notify(world.job(name))
        world.kueue.admit(name, flavors=dict.fromkeys(("driver", "executor"), world.namespace))
        usher.notify(world.workload(name))
        usher.notify(world.workload(name))
        usher.notify(world.job(name))
        assert world.state(name) == "Running"

    # So that the count does not depend on the machine's speed.
    with patch.object(cache, "ANSWER_SECONDS", 3600):
        start("first")
        return usher.requests_during(lambda: start("second"))
