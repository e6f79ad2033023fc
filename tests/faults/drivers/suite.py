"""How the rig plays and judges driver pods, beside a notebook whose executors have no queued driver."""

import json

from tests.faults.drivers import promises
from tests.faults.drivers.jobs import DriverJob
from tests.faults.drivers.rest import check_driver
from tests.faults.elastic import suite as elastic
from tests.faults.elastic.facts import is_executor, name
from tests.faults.elastic.rest import check_executors
from tests.faults.rig import Suite
from tests.harness.scripted import SECRET


def judge(rig, call, before, after, seen):
    assert SECRET not in json.dumps(call.body), "more than sizes left a ConfigMap or a pod"
    if call.plural == "pods" and not is_executor(before):
        promises.judge_driver_write(rig.tracked[name(before)], call, before, after, seen)
    else:
        elastic.judge(rig, call, before, after, seen)
    promises.judge_cover(rig.subject)


def check_settled(rig):
    check_executors(rig)
    check_driver(rig.subject)


DRIVERS = Suite(DriverJob, judge, check_settled, elastic.duties, elastic.clear)
