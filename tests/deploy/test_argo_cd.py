"""The health check, run in Lua 5.1 without its libraries, as Argo CD runs it. Argo CD itself is not run."""

import json
from pathlib import Path

import pytest
import yaml
from lupa.lua51 import LuaRuntime

from tests.harness.jobs import BUILT_IN_JOBS
from usher_core.model import names

CHECKS = yaml.safe_load((Path(__file__).parents[2] / "deploy/argo-cd/health.yaml").read_text())["data"]

# Usher's state, whether the job is suspended, and what its operator reports.
CASES = {
    "Usher has not seen it": (("", True, None), "Progressing"),
    "it is in the queue": (("Pending", True, None), "Suspended"),
    "it lacks a class": (("Waiting", True, "stopped"), "Suspended"),
    "it cannot be queued": (("SchedulingFailure", True, "stopped"), "Degraded"),
    "it has just been started": (("Running", False, "stopped"), "Progressing"),
    "it runs": (("Running", False, "running"), "Healthy"),
    "it is being evicted": (("Stopping", True, "running"), "Progressing"),
    "it failed": (("Finished", True, "failed"), "Degraded"),
    "it runs outside any queue": ((None, False, "running"), "Healthy"),
    "its user suspended it outside any queue": ((None, True, None), "Suspended"),
}


def health(jobs, state, suspended, phase, status=None):
    resource = jobs.kind.resource
    labels = {} if state is None else {names.QUEUE_LABEL: "team", names.STATE_LABEL: state or None}
    metadata = {"labels": labels, "annotations": {names.MESSAGE_ANNOTATION: "Why."}}
    job = {
        "metadata": metadata,
        "spec": {"suspend": suspended},
        "status": status or (phase and jobs.status(phase)),
    }
    lua = LuaRuntime()
    lua.execute("string, table, math, os, io = nil")
    lua.globals().obj = lua.table_from(json.loads(json.dumps(job)), recursive=True)
    return dict(lua.execute(CHECKS[f"resource.customizations.health.{resource.group}_{resource.kind}"]))


@pytest.mark.parametrize("jobs", BUILT_IN_JOBS, ids=str)
@pytest.mark.parametrize(("job", "want"), CASES.values(), ids=list(CASES))
def test_the_health_follows_usher_and_then_the_operator(jobs, job, want):
    assert health(jobs, *job) == {"status": want, "message": "Why."}


@pytest.mark.parametrize("state", ["Finished", "Stopping"])
@pytest.mark.parametrize("jobs", [jobs for jobs in BUILT_IN_JOBS if jobs.can_succeed], ids=str)
def test_one_that_succeeded_is_healthy_even_while_pods_remain(jobs, state):
    assert health(jobs, state, True, "succeeded")["status"] == "Healthy"


def test_apaches_outcome_is_that_of_the_last_attempt():
    states = {"9": "Failed", "10": "Succeeded", "11": "ResourceReleased"}
    history = {number: {"currentStateSummary": state} for number, state in states.items()}
    status = {"currentState": history["11"], "stateTransitionHistory": history}
    assert health(BUILT_IN_JOBS[0], "Finished", False, None, status)["status"] == "Healthy"
