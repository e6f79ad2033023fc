"""What keeps a job out of the queue, and what it is only warned of."""

import re
from pathlib import Path

import pytest

from tests.harness.jobs import ApacheClusters, KubeflowApplications, RenderJobs
from tests.rules.decisions.decision import decided, marks, rows, warns, writes
from tests.rules.decisions.situation import APACHE, NEW, RUNNING, UNSIZABLE, a_job
from usher_core.model import names
from usher_core.model.errors import OverQuota
from usher_core.model.names import Action, Reason, State
from usher_core.model.resources import LIMIT_RANGES
from usher_core.rules.lifecycle.validation import unknown_keys

FAILS = warns(State.SCHEDULING_FAILURE, Reason.SCHEDULING_FAILURE)
MISTYPED = {"kueue-usher.dev/min-executor": "1"}
QUEUED_WITH_UNKNOWN_KEY = writes(Action.CREATE_WORKLOAD, State.PENDING, Reason.UNKNOWN_KEY)
OTHER_QUEUE = {names.QUEUE_LABEL: "other"}
TIGHT = {"limits": [{"type": "Container", "max": {"memory": "1Gi"}}]}
DEFAULTS = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}
UNCHARGED = a_job(
    ApacheClusters(), workers=500, spec=ApacheClusters().worker_pods(containers=[{"name": "worker"}])
)
FRAGILE_STATUS = RenderJobs(status={"failed": "object.status.absent"})


def with_topology(**asked):
    annotations = {f"kueue.x-k8s.io/podset-{key.replace('_', '-')}": value for key, value in asked.items()}
    return NEW.edited(APACHE.worker_annotations(annotations))


def with_driver_labels(situation, labels):
    return situation.edited({"driverSpec": {"podTemplateSpec": {"metadata": {"labels": labels}}}})


def with_conf(situation, key, value):
    return situation.edited({"sparkConf": {f"spark.kubernetes.{key}": value}})


CASES = {
    "executors that name their node could not be gated": (
        a_job(spec=APACHE.worker_pods(nodeName="node-1")),
        warns(State.SCHEDULING_FAILURE, Reason.SCHEDULING_FAILURE),
    ),
    "a job that cannot be sized fails": (NEW.edited(UNSIZABLE), FAILS),
    "so does a time limit that is no number": (NEW.labelled({names.MAX_EXEC_TIME_LABEL: "1h"}), FAILS),
    "so does a label for a prebuilt Workload": (NEW.labelled({names.PREBUILT_WORKLOAD_KEY: "mine"}), FAILS),
    "so does an annotation for one": (NEW.annotated({names.PREBUILT_WORKLOAD_KEY: "mine"}), FAILS),
    "so does a status that cannot be read": (a_job(FRAGILE_STATUS), FAILS),
    "so does a job that overrides the label of its pods": (
        with_conf(NEW, f"executor.label.{APACHE.kind.pod_label}", "other"),
        FAILS,
    ),
    "so does one that sends its pods to another namespace": (
        with_conf(a_job(KubeflowApplications()), "namespace", "other"),
        FAILS,
    ),
    "one that names its own namespace is queued": (
        with_conf(a_job(KubeflowApplications()), "namespace", "team"),
        writes(Action.CREATE_WORKLOAD, State.PENDING),
    ),
    "two modes of topology fail": (with_topology(required_topology="rack", preferred_topology="rack"), FAILS),
    "so does an unconstrained topology that is no boolean": (
        with_topology(unconstrained_topology="yes"),
        FAILS,
    ),
    "so do slices without a size": (with_topology(slice_required_topology="rack"), FAILS),
    "workers that request nothing fail": (
        UNCHARGED,
        warns(State.SCHEDULING_FAILURE, Reason.SCHEDULING_FAILURE, Reason.SIZE_ESTIMATED),
    ),
    "unless a LimitRange gives them a size": (
        UNCHARGED.having(LIMIT_RANGES, "rules", spec=DEFAULTS),
        writes(Action.CREATE_WORKLOAD, State.PENDING, Reason.SIZE_ESTIMATED),
    ),
    "pods that a LimitRange would reject wait": (
        NEW.having(LIMIT_RANGES, "rules", spec=TIGHT),
        warns(State.WAITING, Reason.LIMIT_RANGE_VIOLATED),
    ),
    "so do those of a missing RuntimeClass": (
        NEW.edited(APACHE.worker_pods(runtimeClassName="absent")),
        warns(State.WAITING, Reason.RUNTIME_CLASS_NOT_FOUND),
    ),
    "LimitRanges that cannot be read are only a warning": (
        NEW.forbidding(LIMIT_RANGES),
        writes(Action.CREATE_WORKLOAD, State.PENDING, Reason.POD_DEFAULTS_UNREADABLE),
    ),
    "a Workload that the API server refuses fails its job": (NEW.refusing(Action.CREATE_WORKLOAD), FAILS),
    "one that a ResourceQuota has no room for waits": (
        NEW.refusing(Action.CREATE_WORKLOAD, error=OverQuota),
        warns(State.WAITING, Reason.SCHEDULING_FAILURE),
    ),
    "an unknown annotation under Usher's prefix is a warning": (
        NEW.annotated(MISTYPED),
        QUEUED_WITH_UNKNOWN_KEY,
    ),
    "so is such a label": (NEW.labelled(MISTYPED), QUEUED_WITH_UNKNOWN_KEY),
    "so is one on its pods": (with_driver_labels(NEW, MISTYPED), QUEUED_WITH_UNKNOWN_KEY),
    "many unknown keys are one warning": (
        NEW.annotated({f"kueue-usher.dev/a{number}": "" for number in range(500)}),
        QUEUED_WITH_UNKNOWN_KEY,
    ),
    "a key of an earlier release, or under another prefix, is none": (
        NEW.annotated({names.MAX_PENDING_ANNOTATION: "1", "example.com/min-executor": "1"}),
        writes(Action.CREATE_WORKLOAD, State.PENDING),
    ),
    "places that disagree about the queue are a warning": (
        NEW.annotated(OTHER_QUEUE),
        writes(Action.CREATE_WORKLOAD, State.PENDING, Reason.INCONSISTENT_METADATA),
    ),
    "each disagreement is a warning of its own": (
        with_driver_labels(a_job(priority="low"), {**OTHER_QUEUE, names.PRIORITY_CLASS_LABEL: "high"}),
        writes(Action.CREATE_WORKLOAD, State.PENDING, *[Reason.INCONSISTENT_METADATA] * 2),
    ),
    "or a failure, where that is configured": (
        NEW.annotated(OTHER_QUEUE).configured(metadata_conflicts="reject"),
        warns(State.SCHEDULING_FAILURE, Reason.INCONSISTENT_METADATA),
    ),
    "which spares a job that runs": (
        RUNNING.annotated(OTHER_QUEUE).configured(metadata_conflicts="reject"),
        marks(State.RUNNING),
    ),
    "and one that was only suspended again": (
        RUNNING.annotated(OTHER_QUEUE).suspended().configured(metadata_conflicts="reject"),
        writes(Action.RECORD_START),
    ),
    "the same queue twice is no disagreement": (
        with_driver_labels(NEW, {names.QUEUE_LABEL: "team"}),
        writes(Action.CREATE_WORKLOAD, State.PENDING),
    ),
    "nor are YuniKorn's keys under another scheduler": (
        with_driver_labels(NEW, {"yunikorn.apache.org/app-id": "a", "applicationId": "b"}),
        writes(Action.CREATE_WORKLOAD, State.PENDING),
    ),
    "nor is YuniKorn's queue beside Kueue's": (
        with_driver_labels(with_conf(NEW, "scheduler.name", "yunikorn"), {"queue": "root.a"}),
        writes(Action.CREATE_WORKLOAD, State.PENDING),
    ),
}


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want


@pytest.mark.parametrize("folder", ["core", "functions", "cli", "deploy", "examples"])
def test_no_key_that_the_project_uses_is_unknown(folder):
    files = (Path(__file__).parents[3] / folder).rglob("*")
    text = "".join(file.read_text() for file in files if file.suffix in (".py", ".yaml", ".jsonl"))
    keys = re.findall(r"kueue-usher\.dev/(?!v1alpha1)[a-z0-9-]*[a-z0-9](?![\w-])", text)
    assert unknown_keys([*keys, *names.SETTING_ANNOTATIONS]) == ()
