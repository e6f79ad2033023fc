"""The Timeline of `usher explain`: tables over what is stored, and then the reads, on a real API server."""

from dataclasses import replace
from datetime import timedelta

import pytest

from tests.cli.asking import tenant
from tests.harness.drivers import DriverPods
from tests.harness.jobs import JOBS
from tests.harness.namespace import Namespace
from tests.harness.steps import Steps
from tests.harness.usher import credentials
from tests.rules.decisions.situation import HOUR, NEW, NOW, ago
from usher_cli.commands.explain import timeline
from usher_cli.commands.explain.history import History, eviction_counts
from usher_cli.inspection.job import Inspection
from usher_cli.inspection.user_client import Event, UserClient
from usher_core.client.cluster import Cluster
from usher_core.model.resources import EVENTS, WORKLOADS, Resource
from usher_core.model.workload import Workload
from usher_core.rules.job import Job
from usher_core.rules.steps import Absent

NEW_EVENTS = Resource("events.k8s.io", "v1", "Event", "events")

CREATED = NEW.with_job(metadata={"creationTimestamp": ago(100)})
QUEUED = CREATED.queued().with_workload(metadata={"creationTimestamp": ago(100)})
RUNNING = QUEUED.admitted(50).started(50).running()
PREEMPTED = "EvictedDueToPreempted"


def evicted(situation, seconds_ago, reason="Preempted"):
    return situation.with_condition("Evicted", True, reason, seconds_ago)


def counting(situation, *evictions):
    counts = [dict(zip(("reason", "underlyingCause", "count"), each, strict=True)) for each in evictions]
    return situation.with_workload(status={"schedulingStats": {"evictions": counts}})


def kueue(reason, seconds_ago, uid="workload", **fields):
    time = NOW - timedelta(seconds=seconds_ago)
    return Event.model_validate(
        {"involvedObject": {"uid": uid}, "reason": reason, "eventTime": time, **fields}
    )


def usher(reason, seconds_ago):
    times = dict.fromkeys(("firstTimestamp", "lastTimestamp"), ago(seconds_ago))
    return Event.model_validate({"involvedObject": {"uid": "first"}, "reason": reason, **times})


def history(situation, *events):
    workload = situation.workload and Workload.model_validate(situation.workload)
    return History(
        Job(situation.jobs.kind, situation.job).under(workload),
        workload or Absent.MISSING,
        eviction_counts(situation.workload),
        [event for event in events if event.involved_object.uid == "first"],
        [event for event in events if event.involved_object.uid != "first"],
    )


def events_in(section):
    return " ".join(row["event"] for row in section.rows)


# Each row has what follows Created. 49.9 seconds ago is in the second that began 50 seconds ago.
ORDERS = {
    "a job without a Workload": (CREATED, [], ""),
    "a waiting job": (QUEUED, [], "Queued"),
    "the Workload alone tells of the last run": (RUNNING, [], "Queued Admitted Started"),
    "Events repeat none of that, though they come a second later": (
        RUNNING,
        [kueue("QuotaReserved", 48.9), kueue("Admitted", 48.8), usher("Started", 49)],
        "Queued Admitted Started",
    ),
    "a start that was only recorded is none": (QUEUED.admitted(50).start_recorded(50), [], "Queued Admitted"),
    "a reservation shows while a check is pending": (
        QUEUED.reserved(seconds_ago=60),
        [kueue("QuotaReserved", 59.5)],
        "Queued QuotaReserved",
    ),
    "and after the check has passed": (
        QUEUED.reserved(seconds_ago=60).with_condition("Admitted", True, "Admitted", 50),
        [],
        "Queued QuotaReserved Admitted",
    ),
    "a preemption has two Events and a condition": (
        evicted(RUNNING, 20).stopping(),
        [kueue(PREEMPTED, 19.9), kueue("Preempted", 19.8), usher("Stopped", 20)],
        "Queued Admitted Started Evicted Stopped",
    ),
    "a series, and a repeat of it, are one eviction": (
        RUNNING,
        [kueue(PREEMPTED, 70, series={"count": 2, "lastObservedTime": ago(69)}), kueue(PREEMPTED, 69.9)],
        "Queued Evicted Admitted Started",
    ),
    "the core API keeps the first and last time of Events that read alike": (
        RUNNING,
        [kueue(PREEMPTED, 0, eventTime=None, firstTimestamp=ago(80), lastTimestamp=ago(70))],
        "Queued Evicted Evicted Admitted Started",
    ),
    "a start and its stop in one second": (
        evicted(RUNNING, 50).stopped().released(),
        [usher("Stopped", 50), usher("Started", 50), kueue(PREEMPTED, 49.5), kueue("Admitted", 49.9)],
        "Queued Admitted Started Evicted Stopped",
    ),
    "a stop and the next start in one second, after all else has expired": (
        RUNNING,
        [usher("Started", 50), usher("Stopped", 50), kueue("Admitted", 49.5)],
        "Queued Stopped Admitted Started",
    ),
    "evicted in the second of its start, and not yet stopped": (
        evicted(RUNNING, 50),
        [],
        "Queued Admitted Started Evicted",
    ),
    "a job that is held after its end was not stopped last": (
        RUNNING.reporting("succeeded").suspended().with_condition("Finished", True, "Succeeded", 50),
        [usher("Stopped", 50)],
        "Queued Stopped Admitted Started Finished",
    ),
    "two runs in one second": (
        RUNNING,
        [
            *(usher(reason, 50) for reason in ("Started", "Started", "Stopped")),
            *(kueue("Admitted", 49.3), kueue(PREEMPTED, 49.6), kueue("Admitted", 49.9)),
        ],
        "Queued Admitted Started Evicted Stopped Admitted Started",
    ),
    "readmitted in the second of its stop, and not yet started": (
        QUEUED.admitted(50),
        [usher("Stopped", 50), usher("Started", 50), kueue(PREEMPTED, 49.9)],
        "Queued Started Evicted Stopped Admitted",
    ),
    "stopped for an edit in the second of its start": (
        RUNNING.stopping(),
        [usher("Stopped", 50)],
        "Queued Admitted Started Stopped",
    ),
    "a Workload that was replaced within a second": (
        RUNNING.with_workload(metadata={"creationTimestamp": ago(50)}),
        [kueue("Admitted", 49.9, uid="earlier"), *map(usher, ("Started", "Started", "Stopped"), [50] * 3)],
        "Admitted Started Stopped Queued Admitted Started",
    ),
    "Events that are newer than the Workload as it was read": (
        RUNNING,
        [kueue("Admitted", 49.9), kueue(PREEMPTED, 9), kueue("Admitted", 5)],
        "Queued Admitted Started Evicted Admitted",
    ),
    "the end is last, and there once": (
        RUNNING.reporting("succeeded").with_condition("Finished", True, "Succeeded", 50),
        [usher("Finished", 49)],
        "Queued Admitted Started Finished",
    ),
    "Events outlast the Workload": (
        RUNNING.reporting("succeeded").workload_gone(),
        [usher("Finished", 50), usher("Started", 50), kueue("Admitted", 49.9)],
        "Admitted Started Finished",
    ),
    "an Event without a time has no row": (QUEUED, [kueue("Admitted", 0, eventTime=None)], "Queued"),
}


@pytest.mark.parametrize(("situation", "events", "want"), ORDERS.values(), ids=list(ORDERS))
def test_order(situation, events, want):
    for listed in (events, events[::-1]):
        assert events_in(timeline.section_of(history(situation, *listed), NOW)) == f"Created {want}".strip()


OUT_OF_TIME = ("Deactivated", "MaximumExecutionTimeExceeded", 1)
THRICE = counting(RUNNING, ("Preempted", "", 3))
NOTES = {
    "nothing is missing": (history(RUNNING), []),
    "counts stand in for expired Events": (
        history(THRICE, kueue(PREEMPTED, 70)),
        ["2 earlier evictions (Preempted) have no stored time."],
    ),
    "each reason has its count": (
        history(
            counting(
                RUNNING,
                ("PodsReadyTimeout", "WaitForStart", 2),
                ("PodsReadyTimeout", "WaitForRecovery", 1),
                ("Preempted", "", 1),
            )
        ),
        ["4 earlier evictions (PodsReadyTimeout: 3, Preempted: 1) have no stored time."],
    ),
    "a deactivation is counted under its cause": (
        history(evicted(counting(RUNNING, OUT_OF_TIME), 9, "DeactivatedDueToMaximumExecutionTimeExceeded")),
        [],
    ),
    "the counts are of the present Workload alone": (
        history(THRICE, kueue(PREEMPTED, 70, uid="earlier")),
        [
            "Its Workload was replaced. Of earlier ones, only Events remain.",
            "3 earlier evictions (Preempted) have no stored time.",
        ],
    ),
    "hidden is not expired": (
        replace(history(THRICE), events_forbidden=True),
        [
            "You may not list Events, so admissions, starts and stops may be missing.",
            "3 earlier evictions (Preempted) have no time that you may read.",
        ],
    ),
    "an old job may have lost Events": (
        history(RUNNING.with_job(metadata={"creationTimestamp": ago(2 * HOUR)})),
        ["Events expire, by default after an hour, so older admissions, starts and stops may be missing."],
    ),
    "an end that nothing records": (
        history(RUNNING.reporting("failed").workload_gone()),
        ["It has ended, but its end has no stored time."],
    ),
}


@pytest.mark.parametrize(("stored", "want"), NOTES.values(), ids=list(NOTES))
def test_notes(stored, want):
    assert timeline.section_of(stored, NOW).notes == want


def test_rows():
    on_spot = QUEUED.admitted(50, flavor="spot").started(49).running()
    assert [tuple(row.values()) for row in timeline.section_of(history(evicted(on_spot, 9)), NOW).rows] == [
        ("2030-01-01T11:58:20Z", "Created", "SparkApplication"),
        ("2030-01-01T11:58:20Z", "Queued", f"Workload {QUEUED.workload['metadata']['name']}"),
        ("2030-01-01T11:59:10Z", "Admitted", "ClusterQueue shared, on spot"),
        ("2030-01-01T11:59:11Z", "Started", "Unsuspended by Usher"),
        ("2030-01-01T11:59:51Z", "Evicted", "Preempted"),
    ]


def test_hundreds_of_evictions_keep_the_first_rows_and_the_last():
    events = [kueue(("Admitted", PREEMPTED)[i % 2], 90 - i / 20) for i in range(600)]
    section = timeline.section_of(history(counting(RUNNING, ("Preempted", "", 300)), *events), NOW)
    assert events_in(section) == " ".join(["Created Queued", *["Admitted Evicted"] * 13, "Admitted Started"])
    span = "from 2030-01-01T11:58:30Z to 2030-01-01T11:58:58Z"
    assert section.notes == [f"Left out: 574 rows {span}, with 287 evictions (Preempted)."]


@pytest.fixture
def any_sandbox(sandbox):
    return sandbox


def read(ns, user=None):
    cluster = Cluster.from_kubeconfig(credentials(ns.sandbox, user)) if user else ns.admin
    return timeline.section(Inspection(UserClient(cluster), Job(ns.kind, ns.job())))


def report(ns, reason):
    """As Kueue does, of the job's Workload."""
    workload = ns.workload()["metadata"]
    regarding = {"kind": WORKLOADS.kind, **{key: workload[key] for key in ("namespace", "name", "uid")}}
    ns.create(
        NEW_EVENTS,
        f"{workload['uid']}.{reason.lower()}",
        regarding=regarding,
        eventTime=workload["creationTimestamp"].replace("Z", ".000001Z"),
        type="Normal",
        reason=reason,
        action=reason,
        reportingController="kueue-admission",
        reportingInstance="kueue-admission-0",
    )


@pytest.mark.parametrize("jobs", JOBS, ids=str)
def test_every_kind_from_its_creation_to_its_eviction(ns, kueue, steps):
    ns.submit()
    assert events_in(read(ns)) == "Created"
    steps.reconcile()
    kueue.admit()
    steps.reconcile()
    kueue.evict()
    steps.reconcile()
    assert events_in(read(ns)) == "Created Queued Admitted Started Evicted Stopped"


def test_the_kubelet_does_not_start_a_driver_again(sandbox):
    with Namespace(sandbox, DriverPods()) as ns:
        steps = Steps.of(ns)
        steps.running()
        (own,) = (event for event in ns.events() if event["reason"] == "Started")
        same = {key: own[key] for key in ("involvedObject", "reason", "type", "firstTimestamp")}
        ns.create(EVENTS, "container", reportingComponent="kubelet", **same)
        section = read(ns)
        assert events_in(section) == "Created Queued Admitted Started"
        assert section.rows[-1]["detail"] == "Ungated by Usher"


def test_an_earlier_job_of_the_same_name_is_left_out(ns, usher, steps):
    steps.started()
    report(ns, "Admitted")
    usher.notify(ns.delete(), "delete")
    ns.submit()
    assert events_in(read(ns)) == "Created"


def test_a_tenant_sees_what_they_may_and_asks_only_for_the_events_of_the_job(ns, steps):
    steps.queued()
    report(ns, "Admitted")
    user, mark = tenant(ns, "events"), ns.sandbox.audit_mark()
    section = read(ns, user)
    assert (events_in(section), len(section.notes)) == ("Created Admitted", 1)
    assert "may not read its Workload" in section.notes[0]
    lists = [each.uri for each in ns.sandbox.requests(user, mark) if each.resource == "events"]
    assert ["involvedObject" in uri for uri in lists] == [True] * 3


def test_without_events_the_workload_tells_what_it_can(ns, kueue, steps):
    steps.started()
    counts = [{"reason": "Preempted", "underlyingCause": "", "count": 1}]
    kueue.write("job", [], {"schedulingStats": {"evictions": counts}})
    section = read(ns, tenant(ns, "workloads"))
    assert events_in(section) == "Created Queued Admitted Started"
    assert [note.split(",")[0] for note in section.notes] == [
        "You may not list Events",
        "1 earlier eviction (Preempted) has no time that you may read.",
    ]
