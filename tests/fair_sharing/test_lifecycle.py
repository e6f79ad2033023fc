import json
import os
import subprocess
import sys

import pytest
import urllib3

from tests.fair_sharing.installation import CONFIG_MAP, DEPLOYMENT, PLAIN, WITH_BLOCK, a_policy
from tests.harness.usher import SERVICE_ACCOUNT, Usher, credentials, event_about, event_of_type
from usher_cli.sandbox.functions import run_functions
from usher_core.fair_sharing.config_file import COMMENT
from usher_core.fair_sharing.names import ORIGINAL_ANNOTATION, POLICY, RESTART_ANNOTATION, RETRY_ANNOTATION
from usher_functions.events import PING

APPLIED = f"""{PLAIN}{COMMENT}
admissionFairSharing:
  usageHalfLifeTime: 1h
  resourceWeights:
    memory: 9.31e-10
    hugepages-2Mi: 9.31e-10
    hugepages-1Gi: 9.31e-10
    ephemeral-storage: 9.31e-12
"""
EVERY_WEIGHT = ("cpu", "memory", "hugepages-2Mi", "hugepages-1Gi", "ephemeral-storage")


@pytest.fixture
def applied(kueue):
    kueue.declare()
    assert kueue.notify() == 204
    return kueue


def test_a_policy_is_written_restarts_kueue_once_and_is_ready(applied):
    assert (applied.text, applied.restarts, applied.ready["reason"]) == (APPLIED, 1, "Applied")
    assert applied.is_quiet()


def test_the_status_warns_of_a_weight_that_swamps_the_others(kueue):
    kueue.declare(weights={"memory": "1"})
    kueue.notify()
    assert "swamps" in kueue.ready["message"]


@pytest.mark.parametrize("original", [PLAIN, WITH_BLOCK], ids=["no block", "a block"])
def test_after_edits_the_sweep_alone_restores_what_was_there(kueue, original):
    kueue.replace(original)
    for half_life in range(1, 6):
        kueue.declare(half_life)
        kueue.usher.sweep()
    assert "finalizers" not in kueue.admin.get(POLICY)["metadata"]
    kueue.withdraw()
    kueue.usher.sweep()
    assert (kueue.text, kueue.annotations, kueue.restarts) == (original, {}, 6)
    assert kueue.is_quiet()


def test_a_block_that_says_the_same_is_never_touched(kueue):
    kueue.replace(WITH_BLOCK)
    kueue.declare(86400, usageSamplingIntervalSeconds=300, weights=dict.fromkeys(EVERY_WEIGHT, "1.0"))
    kueue.notify()
    assert kueue.ready["reason"] == "Applied"
    kueue.withdraw()
    kueue.notify()
    assert (kueue.text, kueue.restarts) == (WITH_BLOCK, 0)


MEANWHILE = {
    "another setting is edited": ("edit", APPLIED.replace("9443", "1"), PLAIN.replace("9443", "1")),
    "Usher's block is edited by hand": ("edit", APPLIED.replace("1h", "2h"), PLAIN),
    "a tool drops the banner": ("edit", APPLIED.replace(f"{COMMENT}\n", ""), PLAIN),
    "Helm brings a block of its own": ("edit", WITH_BLOCK, WITH_BLOCK),
    "the ConfigMap is made anew": ("replace", WITH_BLOCK, WITH_BLOCK),
}


@pytest.mark.parametrize("repaired", [True, False], ids=["then a sweep", "no sweep"])
@pytest.mark.parametrize(("how", "text", "want"), MEANWHILE.values(), ids=list(MEANWHILE))
def test_what_deleting_leaves_when_meanwhile(applied, how, text, want, repaired):
    getattr(applied, how)(text)
    if repaired:
        applied.usher.sweep()
        assert "usageHalfLifeTime: 1h" in applied.text
    applied.withdraw()
    applied.notify()
    assert (applied.text, applied.annotations) == (want, {})


@pytest.mark.parametrize("how", ["edit", "replace"])
def test_it_stops_when_reverted_again_and_again_until_told_to_retry(applied, how):
    for _ in range(6):
        getattr(applied, how)(PLAIN)
        applied.usher.sweep()
    assert (applied.text, applied.restarts, applied.ready["reason"]) == (PLAIN, 3, "KeepsReverting")
    assert RETRY_ANNOTATION in applied.ready["message"]
    assert applied.is_quiet()

    applied.admin.patch(POLICY, {"metadata": {"annotations": {RETRY_ANNOTATION: "1"}}}, None)
    applied.notify()
    assert (applied.text, applied.restarts, applied.ready["reason"]) == (APPLIED, 4, "Applied")


def test_upgrades_that_are_days_apart_are_no_fight(applied):
    for _ in range(4):
        applied.admin.patch(
            POLICY, {"status": {"writes": {"lastTime": "2020-01-01T00:00:00Z"}}}, None, "status"
        )
        applied.usher.sweep()
        applied.edit(PLAIN)
        applied.usher.sweep()
    assert (applied.text, applied.restarts) == (APPLIED, 5)


def test_stripping_the_pod_templates_annotation_sets_off_nothing(applied):
    stripped = {"spec": {"template": {"metadata": {"annotations": {RESTART_ANNOTATION: None}}}}}
    applied.admin.patch(DEPLOYMENT, stripped, None)
    assert applied.is_quiet()


DAMAGE = {"metadata": {"annotations": {ORIGINAL_ANNOTATION: "{"}}}
OBSTACLES = {
    "a broken file": (lambda kueue: kueue.edit("a: ["), "ConfigNotEditable"),
    "no such key": (lambda kueue: kueue.edit(None), "ConfigNotEditable"),
    "a damaged record": (lambda kueue: kueue.admin.patch(CONFIG_MAP, DAMAGE, None), "ConfigNotEditable"),
    "an immutable ConfigMap": (lambda kueue: kueue.replace(PLAIN, immutable=True), "WriteRefused"),
    "no ConfigMap": (lambda kueue: kueue.admin.delete(CONFIG_MAP, None), "KueueNotFound"),
    "no Deployment": (lambda kueue: kueue.admin.delete(DEPLOYMENT, None), "KueueNotFound"),
}


@pytest.mark.parametrize(("arrange", "reason"), OBSTACLES.values(), ids=list(OBSTACLES))
def test_an_obstacle_is_reported_once_and_kueue_is_left_alone(kueue, arrange, reason):
    arrange(kueue)
    kueue.declare()
    writes = kueue.usher.writes_during(kueue.notify)
    reported = kueue.admin.get(POLICY)
    assert (kueue.notify(), kueue.ready["reason"], "patch deployments" in writes) == (204, reason, False)
    assert kueue.admin.get(POLICY) == reported


def test_other_names_need_their_own_rbac(kueue):
    kueue.declare()
    kueue.notify(Usher(kueue.sandbox, [], kueue_config_map="other"))
    assert (kueue.ready["reason"], "kueue-system/other" in kueue.ready["message"]) == ("Forbidden", True)


@pytest.mark.parametrize(
    ("target", "event"), [("on_fair_sharing", event_about(a_policy())), ("on_resync", event_of_type(PING))]
)
def test_the_targets_work_under_plain_functions_framework_with_no_setting(kueue, target, event):
    kueue.declare()
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    environment["KUBECONFIG"] = str(credentials(kueue.sandbox, SERVICE_ACCOUNT))
    headers = {"Content-Type": "application/cloudevents+json"}
    with run_functions(environment, target) as functions:
        response = urllib3.request("POST", functions.url, body=json.dumps(event), headers=headers, timeout=30)
    assert (response.status, kueue.text) == (204, APPLIED)


def test_a_cold_start_loads_only_the_names():
    program = "import sys, usher_functions.handler; print(*(m for m in sys.modules if 'fair_sharing.' in m))"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert loaded.split() == ["usher_core.fair_sharing.names"]
