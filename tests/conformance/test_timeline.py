"""The timeline, from the conditions, counts and Events that a real Kueue writes."""

import json

from tests.cli.asking import ask
from usher_cli.commands.explain import timeline
from usher_cli.inspection.job import Inspection
from usher_cli.inspection.user_client import UserClient
from usher_core.model.resources import EVENTS, Ref
from usher_core.rules.job import Job

RUN = ["Admitted", "Started"]


def timeline_of(world, name):
    return timeline.section(Inspection(UserClient(world.admin), Job(world.kind, world.job(name))))


def events(section):
    return [row["event"] for row in section.rows]


def run_of(world, name):
    (item,) = (i for i in json.loads(ask(world, "list", "-ojson").stdout)["items"] if i["name"] == name)
    return item["clusterQueue"], item["flavors"], item["started"], item["ended"]


def test_a_job_that_is_preempted_readmitted_and_finishes(world):
    world.queue(cpus=3, preemption={"withinClusterQueue": "LowerPriority"})
    world.submit("low", priority=world.priority("low", 1))
    world.runs("low")
    world.submit("high", priority=world.priority("high", 100))
    world.is_evicted("Preempted", "low")
    world.runs("high")
    world.reaches("Pending", "low")
    world.rests()
    preempted = ["Created", "Queued", *RUN, "Evicted", "Stopped"]
    assert events(timeline_of(world, "low")) == preempted
    assert run_of(world, "low") == (world.namespace, None, None, None)

    world.operator.stop("high", "succeeded")
    world.runs("low")
    world.operator.stop("low", "succeeded")
    world.reaches("Finished", "low")
    world.rests()
    whole = timeline_of(world, "low")
    assert (events(whole), whole.notes) == ([*preempted, *RUN, "Finished"], [])
    assert [whole.rows[i]["detail"] for i in (4, -1)] == [
        f"Preempted for SparkApplication {world.namespace}/high",
        "Succeeded",
    ]
    started, ended = (row["time"] for row in whole.rows[-2:])
    assert run_of(world, "low") == (world.namespace, [world.own("any")], started, ended)
    assert events(timeline_of(world, "high")) == ["Created", "Queued", *RUN, "Finished"]

    for event in list(world.admin.list(EVENTS, world.namespace)):
        world.admin.delete(Ref(EVENTS, world.namespace, event["metadata"]["name"]), None)
    expired = timeline_of(world, "low")
    assert expired.rows == [*whole.rows[:2], *whole.rows[-3:]]
    assert expired.notes == ["1 earlier eviction (Preempted) has no stored time."]
