"""`plan` and `explain` against what a real Kueue then does, on seeded random clusters.

Usher queues each job. The running jobs are bare Workloads, and no operator or pod is played.
"""

import json
import os
from collections import Counter

import pytest

from tests.conformance.forecasts import clusters, rare
from tests.conformance.forecasts.batch import TENANT, Batch, foretells
from tests.conformance.installation import kueue_sandbox
from tests.conftest import grant_shipped_rbac
from usher_cli.forecast.kueue_config import config_map
from usher_core.fair_sharing.names import CONFIG_FILE
from usher_core.model.quantity import parse_quantity
from usher_core.model.resources import CONFIG_MAPS, NAMESPACES

FIRST_SEED = int(os.environ.get("USHER_TEST_FIRST_SEED", "0"))
COUNT = int(os.environ.get("USHER_TEST_CLUSTERS", "300"))
AT_ONCE = 25
CONFIG = "clientConnection: {qps: 1000, burst: 1000}"

NEVER = ("NeverFits", "NoMatchingFlavor", "ResourceNotCovered", "NamespaceNotSelected", "Misconfigured")
RBAC = "rbac.authorization.k8s.io"
TENANTS_RIGHTS = [
    {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRole",
        "metadata": {"name": TENANT},
        "rules": [
            {
                "apiGroups": ["*"],
                "resources": ["sparkapplications", "workloads", "localqueues", "events"],
                "verbs": ["get", "list"],
            }
        ],
    },
    {
        "apiVersion": f"{RBAC}/v1",
        "kind": "ClusterRoleBinding",
        "metadata": {"name": TENANT},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": TENANT},
        "subjects": [{"kind": "User", "name": TENANT}],
    },
]


@pytest.fixture(scope="module")
def records():
    with kueue_sandbox(config=CONFIG, controllers=False) as sandbox:
        grant_shipped_rbac(sandbox)
        sandbox.apply(
            [*clusters.CLASSES, *TENANTS_RIGHTS, clusters.manifest(NAMESPACES, config_map().namespace)]
        )
        where = config_map()
        sandbox.cluster.create(
            CONFIG_MAPS,
            clusters.manifest(CONFIG_MAPS, where.name, where.namespace, data={CONFIG_FILE: CONFIG}),
        )
        cases = [*rare.CASES, *map(clusters.generate, range(FIRST_SEED, FIRST_SEED + COUNT))]
        batches = (Batch(sandbox, cases[first : first + AT_ONCE]) for first in range(0, len(cases), AT_ONCE))
        return [record for batch in batches for record in batch.play()]


def agree(records, holds, tmp_path):
    """Saves each case that disagrees, as a line for tests/cli/recorded/forecasts.jsonl."""
    wrong, saved = [record for record in records if not holds(record)], tmp_path / "disagreements.jsonl"
    saved.write_text("".join(f"{json.dumps(record.recording)}\n" for record in wrong))
    assert not wrong, f"{len(wrong)} disagree, and are in {saved}. The first: {wrong[0]}"


def test_the_cases_cover_every_outcome(records):
    outcomes = Counter(record.outcome for record in records)
    print(f"\n{dict(outcomes)}; {sum(len(each.probes) for each in records)} probes of the available quota")
    assert min(outcomes[each] for each in ("Starts", "Preempts", "Waits", "Never")) >= COUNT // 30


def test_plan_says_what_kueue_then_does_down_to_the_flavors_and_the_victims(records, tmp_path):
    agree(records, lambda record: foretells(record.planned, record.recording), tmp_path)


def test_plan_on_files_says_what_kueue_does_on_the_emptied_cluster(records, tmp_path):
    def holds(record):
        said = record.planned_from_files["outlook"]
        return said == ("Starts" if record.admitted_when_emptied else "Never")

    agree(records, holds, tmp_path)


def test_kueue_admits_the_available_quota_and_no_more(records, tmp_path):
    def holds(record):
        is_shut = record.planned["reason"] == "NamespaceNotSelected"
        return all(
            admitted == (amount <= parse_quantity(row["available"]) and not is_shut)
            for row, amount, admitted in record.probes
        )

    agree(records, holds, tmp_path)


def test_explain_says_never_only_of_what_the_emptied_cluster_refuses_and_wait_of_the_rest(records, tmp_path):
    expected = {"Never": NEVER, "Waits": ("WaitingForQuota",), "Preempts": ("WaitingForPreemption",)}

    def holds(record):
        shown = record.explained["evidence"].get("quota", {}).get("rows", [])
        same_quota = shown == record.planned.get("quota", shown)
        return record.explained["reason"] in expected[record.outcome] and same_quota

    agree([each for each in records if each.explained], holds, tmp_path)


def test_a_tenant_is_told_never_only_when_it_is_true_and_is_promised_nothing(records, tmp_path):
    def holds(record):
        answer = record.explained_to_tenant
        if answer["reason"] in NEVER:
            return record.outcome == "Never"
        return (
            record.outcome == "Preempts" if answer["reason"] == "WaitingForPreemption" else answer["doubts"]
        )

    pending = [each for each in records if each.explained]
    hopeless = [each.explained_to_tenant["reason"] in NEVER for each in pending if each.outcome == "Never"]
    print(f"\nA tenant is told so of {sum(hopeless)} of the {len(hopeless)} jobs that never start")
    agree(pending, holds, tmp_path)
