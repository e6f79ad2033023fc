"""Where a priority comes from, when it may change, and that a class is read only when it is needed."""

from dataclasses import replace
from unittest.mock import ANY

from tests.rules.decisions.decision import bars_start, decided, marks, rows, warns, writes
from tests.rules.decisions.situation import NEW, QUEUED, RUNNING, UNSIZABLE, a_job, a_running_job, merged
from usher_core.model import names
from usher_core.model.names import Action, Reason, State
from usher_core.model.resources import PRIORITY_CLASSES, WORKLOAD_PRIORITY_CLASSES
from usher_core.rules.lifecycle.cause import Ending

LOW, HIGH = "WorkloadPriorityClass/low", "WorkloadPriorityClass/high"
BATCH, CRITICAL, USUAL = "PriorityClass/batch", "PriorityClass/critical", "PriorityClass/usual"
CLASSES = (WORKLOAD_PRIORITY_CLASSES, PRIORITY_CLASSES)


def pods_of(driver=None, executor=None):
    named = {"driverSpec": driver, "executorSpec": executor}
    return {
        role: {"podTemplateSpec": {"spec": {"priorityClassName": name}}}
        for role, name in named.items()
        if name
    }


def relabelled(situation, name):
    return situation.labelled({names.PRIORITY_CLASS_LABEL: name})


def with_global_default(situation, name="usual", value=7):
    return situation.having(PRIORITY_CLASSES, name, value=value, globalDefault=True)


def with_class_named_default(situation):
    return situation.having(WORKLOAD_PRIORITY_CLASSES, "default", value=77)


def queued_at(value, reference=None, **details):
    spec = {"queueName": "team", "podSets": ANY, "priority": value, "priorityClassRef": reference}
    return writes(Action.CREATE_WORKLOAD, State.PENDING, spec=merged({}, spec), **details)


def changed_to(value, reference):
    spec = {"priority": value, "priorityClassRef": reference}
    return writes(Action.UPDATE_PRIORITY, spec=spec, event=Reason.PRIORITY_UPDATED)


LABELLED = a_job(priority="low")
BY_PODS = a_job(spec=pods_of("batch"))
UNRESOLVED = with_global_default(NEW).queued(unresolved=True)
UNTOUCHED = marks(State.PENDING, classes_read=[])
FROZEN = warns(State.RUNNING, Reason.PRIORITY_CLASS_FROZEN, classes_read=[])
NO_POD_CLASS = warns(State.SCHEDULING_FAILURE, Reason.PRIORITY_CLASS_NOT_FOUND)

SOURCES = {
    "the label comes first, and costs one read": (
        with_global_default(LABELLED),
        queued_at(10, LOW, classes_read=["workloadpriorityclasses/low"]),
    ),
    "before the pods' class": (relabelled(BY_PODS, "high"), queued_at(1000, HIGH)),
    "and before the class named default": (with_class_named_default(LABELLED), queued_at(10, LOW)),
    "that class comes next": (with_class_named_default(NEW), queued_at(77, "WorkloadPriorityClass/default")),
    "also before the pods' class": (
        with_class_named_default(BY_PODS),
        queued_at(77, "WorkloadPriorityClass/default"),
    ),
    "then the driver's class": (a_job(spec=pods_of("batch", "critical")), queued_at(5, BATCH)),
    "then the executors' class": (
        with_global_default(a_job(spec=pods_of(None, "critical"))),
        queued_at(500, CRITICAL),
    ),
    "then the global default": (with_global_default(NEW), queued_at(7, USUAL)),
    "the lowest, if there are several": (
        with_global_default(with_global_default(NEW, "other", 8)),
        queued_at(7, USUAL),
    ),
    "then zero, without a reference": (NEW, queued_at(0)),
}
RESOLVED_ONCE = {
    "an existing Workload's class is not read again": (LABELLED.queued(), UNTOUCHED),
    "a priority that was edited by hand is never reverted": (
        LABELLED.queued().with_workload(spec={"priority": 77}),
        UNTOUCHED,
    ),
    "not by a resize either": (
        LABELLED.queued().with_workload(spec={"priority": 77}).resized(3),
        writes(Action.UPDATE_WORKLOAD, spec={"podSets": {"driver": 1, "executor": 3}}, classes_read=[]),
    ),
    "a class's new value changes nothing": (
        LABELLED.queued().having(WORKLOAD_PRIORITY_CLASSES, "low", value=11),
        UNTOUCHED,
    ),
    "nor does its deletion": (BY_PODS.queued().lacking(PRIORITY_CLASSES), UNTOUCHED),
    "nor a new global default": (with_global_default(QUEUED), UNTOUCHED),
    "nor a new class named default": (with_class_named_default(BY_PODS.queued()), UNTOUCHED),
    "a start reads no class": (LABELLED.queued().admitted(), writes(Action.RECORD_START, classes_read=[])),
    "nor does a run": (a_running_job(priority="low"), marks(State.RUNNING, classes_read=[])),
    "nor does a job that cannot be sized": (
        LABELLED.edited(UNSIZABLE),
        warns(State.SCHEDULING_FAILURE, Reason.SCHEDULING_FAILURE, classes_read=[]),
    ),
    "a run that new rules cannot size keeps its pods' class": (
        a_running_job(spec=pods_of("batch")).unsizable_by_new_rules().spec_accepted(),
        marks(State.RUNNING, classes_read=[]),
    ),
}
CHANGES = {
    "without quota, one class replaces another in place": (
        relabelled(LABELLED.queued(), "high"),
        changed_to(1000, HIGH),
    ),
    "a label applies where there was none": (relabelled(QUEUED, "high"), changed_to(1000, HIGH)),
    "and over the pods' class": (relabelled(BY_PODS.queued(), "high"), changed_to(1000, HIGH)),
    "a label's removal gives the default": (relabelled(LABELLED.queued(), None), changed_to(0, None)),
    "or the pods' class": (relabelled(relabelled(BY_PODS, "low").queued(), None), changed_to(5, BATCH)),
    "with quota, one WorkloadPriorityClass replaces another": (
        relabelled(a_running_job(priority="low"), "high"),
        changed_to(1000, HIGH),
    ),
    "also before the start": (relabelled(LABELLED.queued().admitted(), "high"), changed_to(1000, HIGH)),
    "with quota, no label can be added": (relabelled(RUNNING, "high"), FROZEN),
    "nor put over the pods' class": (relabelled(a_running_job(spec=pods_of("batch")), "high"), FROZEN),
    "nor removed": (relabelled(a_running_job(priority="low"), None), FROZEN),
    "nor removed from over the pods' class": (
        relabelled(a_running_job(priority="low", spec=pods_of("batch")), None),
        FROZEN,
    ),
    "nor can the pods' class change": (
        a_running_job(spec=pods_of("batch")).edited(pods_of("critical")).spec_accepted(),
        FROZEN,
    ),
    "a frozen change applies after the release": (
        relabelled(RUNNING, "high").evicted().stopped().released().restored().run_forgotten(),
        changed_to(1000, HIGH),
    ),
}
MISSING = {
    "a missing WorkloadPriorityClass is waited for": (
        a_job(priority="absent"),
        warns(State.WAITING, Reason.WORKLOAD_PRIORITY_CLASS_NOT_FOUND),
    ),
    "a change to one keeps the priority and the place": (
        relabelled(LABELLED.queued(), "absent"),
        warns(State.PENDING, Reason.WORKLOAD_PRIORITY_CLASS_NOT_FOUND),
    ),
    "a missing class of the driver fails the job": (a_job(spec=pods_of("absent")), NO_POD_CLASS),
    "so does one of the executors alone": (a_job(spec=pods_of("batch", "absent")), NO_POD_CLASS),
    "even if the label decides the priority": (a_job(priority="high", spec=pods_of("absent")), NO_POD_CLASS),
    "a name that no class could have is not asked for": (
        a_job(spec=pods_of("../absent")),
        replace(NO_POD_CLASS, classes_read=[]),
    ),
    "pods changed to a missing class leave the queue": (
        LABELLED.queued().edited(pods_of(None, "absent")),
        writes(Action.DEQUEUE),
    ),
    "or give their quota back": (
        LABELLED.queued().admitted().edited(pods_of(None, "absent")),
        bars_start(Ending.REPLACED),
    ),
}
UNREADABLE = {
    "a job that names an unreadable class waits": (
        LABELLED.forbidding(*CLASSES),
        warns(State.WAITING, Reason.PRIORITY_CLASS_UNREADABLE),
    ),
    "so does one whose pods do": (
        BY_PODS.forbidding(PRIORITY_CLASSES),
        warns(State.WAITING, Reason.PRIORITY_CLASS_UNREADABLE),
    ),
    "a change to one keeps the priority": (
        relabelled(LABELLED.queued(), "high").forbidding(*CLASSES),
        warns(State.PENDING, Reason.PRIORITY_CLASS_UNREADABLE),
    ),
    "so does a change to an unreadable default": (
        relabelled(LABELLED.queued(), None).forbidding(*CLASSES),
        warns(State.PENDING, Reason.PRIORITY_CLASS_UNREADABLE),
    ),
    "a job that names no class is queued with no priority": (
        NEW.forbidding(PRIORITY_CLASSES),
        queued_at(None),
    ),
    "and is warned": (
        UNRESOLVED.forbidding(*CLASSES),
        warns(State.PENDING, Reason.PRIORITY_CLASS_UNREADABLE),
    ),
    "it is repaired once the classes can be read": (UNRESOLVED, changed_to(7, USUAL)),
    "with quota, in its value alone": (
        UNRESOLVED.admitted(),
        writes(Action.UPDATE_PRIORITY, spec={"priority": 7}),
    ),
    "not at all, if it was set by hand meanwhile": (
        UNRESOLVED.with_workload(spec={"priority": 1}),
        writes(Action.KEEP_PRIORITY, spec=None, classes_read=[]),
    ),
    "with quota, it is frozen against a new label": (
        relabelled(UNRESOLVED.reserved(), "high"),
        warns(State.PENDING, Reason.PRIORITY_CLASS_FROZEN),
    ),
}
CASES = SOURCES | RESOLVED_ONCE | CHANGES | MISSING | UNREADABLE


@rows(CASES)
def test_decide(situation, want):
    assert decided(situation) == want
