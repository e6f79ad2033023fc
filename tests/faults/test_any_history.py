"""Random histories of three jobs. Every write is judged as it lands, and the sweep alone must converge.

USHER_TEST_HISTORIES says how many to play. Each is seeded by its number, and prints its moves.
"""

import json

import pytest

from tests.deploy.policies import GROUP, bound
from tests.faults.history import HISTORIES, History
from tests.faults.promises import REWRITE_LABEL
from tests.faults.rest import check_convergence
from tests.faults.tracked_job import OWN_TOLERATION
from tests.harness.jobs import JOBS
from usher_cli.sandbox.process import poll
from usher_core.model.manifest import dig

STEPS = 60


@pytest.fixture(scope="module")
def rewriting_policy(shared_rig):
    """A real mutating policy, which resets the workers' tolerations on each job that has its label."""
    rig = shared_rig
    resource, path = rig.ns.kind.resource, rig.subject.pod_field("tolerations")
    rule = {"apiGroups": [resource.group], "apiVersions": ["*"], "resources": [resource.plural]}
    patch = f'[JSONPatch{{op: "add", path: "/{"/".join(path)}", value: {json.dumps([OWN_TOLERATION])}}}]'
    policy = {
        "matchConstraints": {
            "resourceRules": [{**rule, "operations": ["UPDATE"]}],
        },
        "matchConditions": [
            {"name": "labelled", "expression": f"'{REWRITE_LABEL}' in object.metadata.?labels.orValue({{}})"}
        ],
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
    }
    common = {"apiVersion": f"{GROUP}/v1beta1", "metadata": {"name": "house-tolerations"}}
    manifests = [
        {**common, "kind": "MutatingAdmissionPolicy", "spec": policy},
        {**common, "kind": "MutatingAdmissionPolicyBinding", "spec": {"policyName": "house-tolerations"}},
    ]
    rig.clear()
    rig.subject.arrive()
    rig.subject.set("labels", REWRITE_LABEL, "true")

    def takes_effect():
        return dig(rig.subject.patch({"spec": rig.ns.jobs.worker_pods(tolerations=[])}), *path)

    with bound(rig.ns, manifests):
        assert poll(takes_effect, 60)
        yield


@pytest.mark.usefixtures("rewriting_policy")
@pytest.mark.parametrize("number", range(-(-HISTORIES // len(JOBS))))
def test_the_promises_hold_in_any_history(rig, number):
    history = History(rig, f"{rig.ns.jobs} {number}")
    for steps in range(1, 5 * STEPS):
        history.step()
        if steps >= STEPS and rig.tally["start"] and rig.tally["release"]:
            break
    else:
        pytest.fail("the history never got a job to run and stop")
    print(dict(rig.tally))
    check_convergence(rig)
