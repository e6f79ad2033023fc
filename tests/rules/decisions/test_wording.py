"""What a job's owner reads. These are the only tests of the lifecycle that a rewording may fail."""

from dataclasses import replace

from tests.harness.jobs import ApacheClusters, KubeflowApplications, RenderJobs
from tests.rules.decisions.decision import rows
from tests.rules.decisions.situation import (
    ADMITTED,
    APACHE,
    CAPPED,
    NEW,
    NOW,
    ON_SPOT,
    QUEUED,
    RUNNING,
    UNSIZABLE,
    a_job,
    a_running_job,
    merged,
)
from usher_core.model import names
from usher_core.model.names import PRIORITY_CLASS_LABEL, QUEUE_LABEL, Action
from usher_core.model.resources import LIMIT_RANGES
from usher_core.rules.decide import decide_with

YUNIKORN = {"spark.kubernetes.scheduler.name": "yunikorn"}
APP_ID = "yunikorn.apache.org/app-id"
POD_LABEL = f"spark.kubernetes.executor.label.{APACHE.kind.pod_label}"
CLASS_IN_CONF = f"spark.kubernetes.executor.annotation.{PRIORITY_CLASS_LABEL}"


def driver_labels(labels):
    return {"driverSpec": {"podTemplateSpec": {"metadata": {"labels": labels}}}}


MESSAGES = {
    "Kueue's reason for the wait": (
        QUEUED.with_condition("QuotaReserved", False, "Misconfigured"),
        ["Queued in 'team': Words about Misconfigured."],
    ),
    "an unfinished check": (
        QUEUED.reserved(checks=[{"name": "capacity", "state": "Pending", "message": "provisioning"}]),
        ["'capacity' (Pending: provisioning)"],
    ),
    "the last eviction": (
        RUNNING.evicted().stopped().released().restored().run_forgotten(),
        ["(Preempted): Words about Preempted"],
    ),
    "a deactivation": (QUEUED.deactivated(), ["kueuectl resume"]),
    "a gate": (
        NEW.annotated({names.ADMISSION_GATES_ANNOTATION: "example.com/budget"}),
        ["example.com/budget"],
    ),
    "a size that is none": (NEW.edited(UNSIZABLE), ["spark.executor.memory"]),
    "a prebuilt Workload": (NEW.labelled({names.PREBUILT_WORKLOAD_KEY: "mine"}), ["prebuilt"]),
    "a label that hides the pods": (NEW.edited({"sparkConf": {POD_LABEL: "other"}}), [f"Remove {POD_LABEL}"]),
    "no hold field": (a_job(RenderJobs(hold={"applies": "false"})), ["no field that holds it"]),
    "workers without requests": (
        a_job(ApacheClusters(), spec=ApacheClusters().worker_pods(containers=[{"name": "worker"}])),
        ["worker pods request nothing"],
    ),
    "a refused Workload": (NEW.refusing(Action.CREATE_WORKLOAD), ["refuses its Workload: No."]),
    "a missing class": (a_job(priority="hihg"), ["WorkloadPriorityClass 'hihg' does not exist"]),
    "a missing class of the pods": (
        NEW.edited(APACHE.worker_pods(priorityClassName="nope")),
        ["PriorityClass 'nope' does not exist"],
    ),
    "a frozen class": (RUNNING.labelled({PRIORITY_CLASS_LABEL: "high"}), ["spec.priority"]),
    "a missing RuntimeClass": (NEW.edited(APACHE.worker_pods(runtimeClassName="sandboxed")), ["'sandboxed'"]),
    "a LimitRange": (
        NEW.having(
            LIMIT_RANGES, "house-rules", spec={"limits": [{"type": "Container", "max": {"memory": "1Gi"}}]}
        ),
        ["'house-rules'"],
    ),
    "a partial admission": (CAPPED, ["2 of 4 executor pods"]),
    "lost pods": (
        RUNNING.with_condition("PodsReady", False, "WaitForRecovery").without_pods(),
        ["lost pods"],
    ),
    "pods beyond the reservation": (
        RUNNING.workload_annotated({names.EXCESS_ANNOTATION: '{"cpu": "25"}'}),
        ["25 cpu where 3 is reserved"],
    ),
    "pods that outlive their job": (RUNNING.reporting("succeeded"), ["pod pod-0, pod pod-1, pod pod-2"]),
    "a kind that cannot be stopped": (
        a_running_job(RenderJobs(hold={"effect": "nothing"})).evicted(),
        ["cannot be stopped once started"],
    ),
    "MultiKueue": (ADMITTED.with_workload(status={"clusterName": "worker-1"}), ["MultiKueue"]),
    "a flavor that contradicts it": (
        a_job(spec=APACHE.worker_pods(nodeSelector={"pool": "mine"})).queued().admitted(flavor="spot"),
        ["ResourceFlavor 'spot'"],
    ),
    "a refused start": (ADMITTED.refusing(Action.START), ["refused to start it: No."]),
    "a rewritten start": (
        replace(ON_SPOT, job=merged(ON_SPOT.job, {"spec": APACHE.worker_pods(tolerations=[])})),
        ["rewrote the spec"],
    ),
    "a reverted placement": (
        ADMITTED.started(seconds_ago=5)
        .running()
        .edited({"executorSpec": None})
        .annotated({names.LOST_PLACEMENTS_ANNOTATION: "one two"}),
        ["three starts", "GitOps"],
    ),
    "a hold after each start": (
        ADMITTED.started(seconds_ago=5, repeats=4).suspended(),
        ["five starts", "GitOps"],
    ),
    "a failure to start": (
        ADMITTED.workload_finished("FailedToStart").with_finalizers(),
        ["could not start: Words about FailedToStart", "to try again"],
    ),
    "another queue in a pod template": (
        NEW.edited(driver_labels({QUEUE_LABEL: "other"})),
        [
            "queue is inconsistent",
            "Usher uses 'team'",
            f"driver pod template's label {QUEUE_LABEL} is 'other'",
        ],
    ),
    "another queue in its own annotation": (
        NEW.annotated({QUEUE_LABEL: "other"}),
        [f"'s label {QUEUE_LABEL} is 'team'", f"'s annotation {QUEUE_LABEL} is 'other'"],
    ),
    "another priority class in sparkConf": (
        a_job(priority="low", spec={"sparkConf": {CLASS_IN_CONF: "high"}}),
        ["priority class is inconsistent", "uses 'low'", f"{CLASS_IN_CONF} is 'high'"],
    ),
    "YuniKorn's id, where sparkConf overwrites the template": (
        NEW.edited(driver_labels({APP_ID: "a"})).edited(
            {"sparkConf": {**YUNIKORN, f"spark.kubernetes.driver.label.{APP_ID}": "b"}}
        ),
        ["application id is inconsistent", "YuniKorn uses 'b' for the driver pods", "is 'a'"],
    ),
    "YuniKorn's queue, where the annotation beats the legacy label": (
        NEW.edited(driver_labels({"queue": "root.old"})).edited(
            {
                "sparkConf": {
                    **YUNIKORN,
                    "spark.kubernetes.driver.annotation.yunikorn.apache.org/queue": "root.new",
                }
            }
        ),
        [
            "queue is inconsistent",
            "YuniKorn uses 'root.new' for the driver pods",
            "label queue is 'root.old'",
        ],
    ),
    "YuniKorn's queue in Kubeflow's own fields": (
        a_job(
            KubeflowApplications(),
            spec={
                "batchScheduler": "yunikorn",
                "batchSchedulerOptions": {"queue": "root.a"},
                "driver": {"labels": {"queue": "root.b"}},
            },
        ),
        ["YuniKorn uses 'root.a' for the driver pods", "spec.driver.labels.queue is 'root.b'"],
    ),
}


@rows(MESSAGES)
def test_the_message_has(situation, want):
    _, step = decide_with(situation.snapshot, situation.read, lambda: NOW)
    if step.report is None:
        # The cause of a stop is written on the Workload first, and the job shows it from there.
        situation = situation.with_workload(**step.change.patch)
        _, step = decide_with(situation.snapshot, situation.read, lambda: NOW)
    assert [phrase for phrase in want if phrase not in step.report.message] == [], step.report.message
