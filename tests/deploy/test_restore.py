"""Restoring jobs from a backup, under the policy. The tests play Velero, Kueue and the operator."""

import json
from pathlib import Path

import pytest
import yaml

from tests.deploy.policies import bound, refusal, validating
from tests.harness.jobs import BUILT_IN_JOBS
from usher_cli.sandbox.process import poll
from usher_core.model import names
from usher_core.model.manifest import with_value

MODIFIERS = yaml.safe_load((Path(__file__).parents[2] / "deploy/velero/resource-modifiers.yaml").read_text())


def backed_up(ns, name):
    """As Velero restores it: with its labels and annotations, and with no identity or status."""
    job = ns.delete(name)
    metadata = {key: job["metadata"][key] for key in ("namespace", "name", "labels", "annotations")}
    return with_value(job | {"metadata": metadata}, ("status",), None)


def modified(ns, job):
    labels = job["metadata"]["labels"]
    for rule in MODIFIERS["resourceModifierRules"]:
        selector = rule["conditions"]["labelSelector"]
        if (
            rule["conditions"]["groupResource"] == ns.kind.resource.qualified_name
            and selector.get("matchLabels", {}).items() <= labels.items()
            and all(each["key"] in labels for each in selector.get("matchExpressions", ()))
        ):
            for patch in rule["mergePatches"]:
                job = merged(job, json.loads(patch["patchData"]))
    return job


def merged(base, patch):
    for key, value in patch.items():
        base = with_value(base, (key,), merged(base[key], value) if isinstance(value, dict) else value)
    return base


@pytest.mark.parametrize("jobs", BUILT_IN_JOBS, ids=str)
def test_a_started_job_is_queued_again_and_a_finished_one_is_not(ns, usher, operator, steps, jobs):
    ns.flavor("spot", nodeLabels={"pool": "spot"})
    written = ns.submit("twin")["spec"]
    steps.running("started", admission={"flavors": {jobs.workers: "spot"}})
    steps.running("finished")
    operator.stop("finished", "failed")
    steps.reconcile("finished")
    operator.remove_pods("started")
    started, finished = backed_up(ns, "started"), backed_up(ns, "finished")

    def create(job, **options):
        return ns.admin.create(ns.kind.resource, job, **options)

    with bound(ns, validating()):
        assert poll(lambda: refusal(lambda: create(started, dry_run=True)), 30)
        assert "backup" in refusal(lambda: create(started))
        create(modified(ns, started))
        create(modified(ns, finished))
        usher.sweep()
    assert (ns.state("started"), ns.job("started")["spec"]) == ("Pending", written)
    assert (ns.suspended("finished"), ns.workload("finished")) == (True, None)
    assert names.QUEUE_LABEL not in ns.job("finished")["metadata"].get("labels", {})
