"""The timeline, from the conditions, counts and Events that a real Kueue writes."""

import json

from tests.cli.asking import ask
from usher_cli.commands.explain import timeline
from usher_cli.inspection.job import Inspection
from usher_cli.inspection.user_client import UserClient
from usher_core.model.resources import EVENTS, Ref
from usher_core.rules.job import Job

RUN = ["Admitted", "Started"]


def timeline_of(ns, name):
    return timeline.section(Inspection(UserClient(ns.admin), Job(ns.kind, ns.job(name))))


def events(section):
    return [row["event"] for row in section.rows]


def run_of(ns, name):
    (item,) = (i for i in json.loads(ask(ns, "list", "-ojson").stdout)["items"] if i["name"] == name)
    return item["clusterQueue"], item["flavors"], item["started"], item["ended"]


def test_a_job_that_is_preempted_readmitted_and_finishes(ns, operator, steps, quota, wait):
    quota.queue(cpus=3, preemption={"withinClusterQueue": "LowerPriority"})
    ns.submit("low", priority=quota.priority("low", 1))
    steps.runs("low")
    ns.submit("high", priority=quota.priority("high", 100))
    steps.is_evicted("Preempted", "low")
    steps.runs("high")
    wait.reaches("Pending", "low")
    wait.rests()
    preempted = ["Created", "Queued", *RUN, "Evicted", "Stopped"]
    assert events(timeline_of(ns, "low")) == preempted
    assert run_of(ns, "low") == (ns.name, None, None, None)

    operator.stop("high", "succeeded")
    steps.runs("low")
    operator.stop("low", "succeeded")
    wait.reaches("Finished", "low")
    wait.rests()
    whole = timeline_of(ns, "low")
    assert (events(whole), whole.notes) == ([*preempted, *RUN, "Finished"], [])
    assert [whole.rows[i]["detail"] for i in (4, -1)] == [
        f"Preempted for SparkApplication {ns.name}/high",
        "Succeeded",
    ]
    started, ended = (row["time"] for row in whole.rows[-2:])
    assert run_of(ns, "low") == (ns.name, [ns.own("any")], started, ended)
    assert events(timeline_of(ns, "high")) == ["Created", "Queued", *RUN, "Finished"]

    for event in list(ns.admin.list(EVENTS, ns.name)):
        ns.admin.delete(Ref(EVENTS, ns.name, event["metadata"]["name"]), None)
    expired = timeline_of(ns, "low")
    assert expired.rows == [*whole.rows[:2], *whole.rows[-3:]]
    assert expired.notes == ["1 earlier eviction (Preempted) has no stored time."]
