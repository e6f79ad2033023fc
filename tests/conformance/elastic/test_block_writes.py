"""A real Kueue accepts each write in a block's life, and charges what Usher and the judges think it does.

The test makes the writes itself, since a running Usher comes to some of them only in a race.
"""

import pytest

from tests.conformance.history import History, charged
from tests.conformance.installation import Installation, kueue_sandbox
from tests.conformance.live import granted
from tests.deploy import spark_pods
from tests.harness.namespace import Namespace
from tests.harness.scripted import condition
from usher_core.model import names
from usher_core.model.pod import Pod
from usher_core.model.resources import PODS, WORKLOADS
from usher_core.model.workload import Workload
from usher_core.rules.records.block import Block, Rank
from usher_core.rules.workload import extras_priority, workload_spec, workload_writes


@pytest.fixture(scope="module")
def installation():
    with kueue_sandbox() as sandbox:
        yield Installation(sandbox, None, History(), [])


@pytest.fixture
def ns(installation, jobs):
    with Namespace(installation.sandbox, jobs) as ns:
        yield ns


def jobs_workload(ns, pod):
    """Create a Workload that waits for good, with the label and the owner of a job's."""
    job = ns.submit()["metadata"]
    owner = spark_pods.owner(ns.kind.resource.api_version, ns.kind.resource.kind, job["name"], job["uid"])
    metadata = {"labels": {names.JOB_UID_LABEL: job["uid"]}, "ownerReferences": [owner]}
    pod_set = {"name": "driver", "count": 1, "template": {"spec": {"containers": pod["spec"]["containers"]}}}
    return Workload.model_validate(ns.create(WORKLOADS, "guarantee", metadata, spec={"podSets": [pod_set]}))


@pytest.mark.parametrize("guarantee", ["guarantee", names.NO_GUARANTEE], ids=["of a job", "in client mode"])
def test_a_block_is_resized_admitted_in_part_regraded_and_given_back(ns, quota, wait, guarantee):
    def block():
        return Block.parse(ns.workload("block"))

    def is_charged(cpus):
        wait.charges(cpus)
        assert (block().charged, charged(ns.workload("block"))) == (cpus, {"executor": cpus})

    pod = spark_pods.executor({names.GUARANTEE_LABEL: guarantee})
    pod["metadata"] |= {"namespace": ns.name, "name": "exec-1"}
    pod = ns.admin.create(PODS, pod, dry_run=True)
    job = None if guarantee == names.NO_GUARANTEE else jobs_workload(ns, pod)
    quota.queue(cpus=0)
    ns.admin.create(
        WORKLOADS, workload_spec.new_block("block", Pod.model_validate(pod), "team", Rank(0, 9), 2, job)
    )
    wait.until(lambda: condition(ns.workload("block"), "QuotaReserved"))

    (pod_set,) = block().workload.spec.pod_sets
    ns.edit_workload({"spec": {"podSets": workload_spec.block_pod_sets(pod_set, 5)}}, "block")
    quota.set_quota(3)
    wait.has("Admitted", "True", "Admitted", "block")
    assert (ns.counts("block"), granted(ns.workload("block"))) == ([5], {"executor": 3})
    is_charged(3)

    ns.edit_workload(extras_priority.to_rank(Rank(0, 4)), "block")
    for left in (2, 1):
        patch = workload_writes.reclaim(block().workload, {"executor": 5 - left}).change
        ns.admin.patch(patch.ref, patch.patch, None, patch.subresource)
        is_charged(left)
    assert (block().workload.spec.priority, block().takes_executors) == (-4, True)
