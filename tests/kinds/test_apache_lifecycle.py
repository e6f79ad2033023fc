import pytest

from tests.kinds.apache import KIND, a_pod, an_application, dynamic, sets_by_name
from usher_core.model.kind import Phase, Placement, Progress

SPOT = {"key": "spot", "operator": "Exists"}
GPU = {"key": "gpu", "operator": "Exists"}
GATE = {"name": "kueue.x-k8s.io/topology"}


def after(*states):
    entries = [{"currentStateSummary": state} for state in states]
    history = {str(number): entry for number, entry in enumerate(entries)}
    # The API server returns a map's keys in the order of text.
    status = {"currentState": entries[-1], "stateTransitionHistory": dict(sorted(history.items()))}
    return {**an_application(), "status": status}


STATES = [
    (["Submitted"], Phase.IDLE, False),
    (["RunningHealthy", "Suspended"], Phase.IDLE, False),
    (["Failed", "ScheduledToRestart"], Phase.RESTARTING, True),
    (["DriverRequested"], Phase.ACTIVE, True),
    (["RunningHealthy"], Phase.ACTIVE, False),
    (["RunningWithBelowThresholdExecutors"], Phase.ACTIVE, True),
    (["Succeeded"], Phase.ACTIVE, True),
    (["DriverEvicted"], Phase.ACTIVE, True),
    (["StateOfANewerOperator"], Phase.ACTIVE, False),
    (["Succeeded", "ResourceReleased"], Phase.SUCCEEDED, False),
    (["Succeeded", "TerminatedWithoutReleaseResources", "ResourceReleased"], Phase.SUCCEEDED, False),
    (["Succeeded", "ScheduledToRestart", "Failed", "ResourceReleased"], Phase.FAILED, False),
    ([*["Failed"] * 10, "Succeeded", "ResourceReleased"], Phase.SUCCEEDED, False),
    (["ResourceReleased"], Phase.FAILED, False),
]


@pytest.mark.parametrize(
    ("states", "phase", "degraded"), STATES, ids=[" ".join(row[0][-3:]) for row in STATES]
)
def test_observe(states, phase, degraded):
    seen = KIND.observe(after(*states))
    assert (seen.suspended, seen.phase, seen.operator_state, seen.degraded) == (
        False,
        phase,
        states[-1],
        degraded,
    )


@pytest.mark.parametrize(("outcome", "want"), [("Failed", False), ("ExecutorsStartTimedOut", True)])
def test_only_a_driver_that_may_have_been_retained_alive_can_create_more_pods(outcome, want):
    assert KIND.observe(after(outcome, "TerminatedWithoutReleaseResources")).pods_may_return is want


@pytest.mark.parametrize("suspended", [True, False])
def test_a_hold_is_written_and_read_back(suspended):
    job = KIND.with_suspend(an_application(), suspended)
    assert job == an_application(suspend=suspended)
    assert KIND.observe(job) == Progress(suspended, Phase.IDLE)


def pods(*executors, driver="Ready"):
    return [
        a_pod("driver", driver),
        *(a_pod("executor", state, n) for n, state in enumerate(executors, start=1)),
    ]


THREE = {"executor.instances": "3"}
STATIC = an_application(THREE)

READINESS = {
    "no pods": (STATIC, [], False),
    "executors without a ready driver": (STATIC, pods("Ready", "Ready", "Ready", driver="Running"), False),
    "0 of 3": (STATIC, pods("Pending", "Pending", "Pending"), False),
    "2 of 3, and the third never ran": (STATIC, pods("Ready", "Ready", "Pending"), False),
    "3 of 3": (STATIC, pods("Ready", "Ready", "Ready"), True),
    "one is lost": (STATIC, pods("Ready", "Ready", "Terminating"), False),
    "one is being replaced": (STATIC, pods("Ready", "Ready", "Failed", "Pending"), True),
    "only replacements are left": (STATIC, pods(*["Failed"] * 3, *["Pending"] * 3), False),
    "the driver carries on after its executors": (STATIC, pods(*["Succeeded"] * 3), True),
    "the driver succeeded": (STATIC, pods(driver="Succeeded"), True),
    "the operator's threshold is enough": (
        an_application(THREE, thresholds={"minExecutors": 1}),
        pods("Ready"),
        True,
    ),
    "a threshold of 0 is unset": (
        an_application(THREE, thresholds={"minExecutors": 0}),
        pods("Ready"),
        False,
    ),
    "the annotation's minimum is enough": (an_application(THREE, min_executors="1"), pods("Ready"), True),
    "a guarantee of 0 needs only the driver": (
        an_application(THREE, min_executors="0"),
        pods("Pending"),
        True,
    ),
    "but it needs that": (an_application(THREE, min_executors="0"), pods(driver="Running"), False),
    "extras count, whichever pods hold the places": (
        an_application(dynamic(min=2)),
        pods("Pending", "Pending", "Ready", "Ready"),
        True,
    ),
    "gated executors do not work": (an_application(dynamic(min=2)), pods("Ready", *["Gated"] * 9), False),
    "but one may replace a lost one": (
        an_application(dynamic(min=2)),
        pods("Ready", "Failed", "Gated"),
        True,
    ),
    "the default guarantee of 1 is not needed, since Spark may not use it": (
        an_application(dynamic()),
        pods(),
        True,
    ),
    "nor is a guarantee above Spark's minimum": (
        an_application(dynamic(min=1), min_executors="5"),
        pods("Ready"),
        True,
    ),
    "scaled down to nothing": (an_application(dynamic(initial=5, max=10)), pods(), True),
    "scaled down below the threshold": (
        an_application(dynamic(max=9), thresholds={"minExecutors": 3}),
        pods(),
        True,
    ),
    "at the dynamic minimum": (an_application(dynamic(min=2, max=10)), pods("Ready", "Ready"), True),
    "below the dynamic minimum": (an_application(dynamic(min=2, max=10)), pods("Ready"), False),
    "pending first executors are not replacements": (
        an_application(dynamic(min=2, initial=4, max=10)),
        pods("Ready", "Pending", "Pending", "Pending"),
        False,
    ),
    "a driver that runs alone": (an_application({"master": "local"}), pods(), True),
    "a job that cannot be sized needs its driver": (an_application(dynamic(min=2, max=1)), pods(), True),
    "as does one that cannot be read": (an_application(sparkConf=[]), pods(), True),
}


@pytest.mark.parametrize(("job", "present", "want"), READINESS.values(), ids=list(READINESS))
def test_ready(job, present, want):
    assert KIND.ready(job, present) is want


AFTER_READINESS = {
    "Spark deleted the executors of a stopped context": (pods(), True),
    "it is still deleting them": (pods("Succeeded", "Terminating"), True),
    "replacements are pending": (pods("Failed", "Pending"), False),
    "or gated": (pods("Failed", "Gated"), False),
    "too few are left": (pods("Ready"), False),
    "the driver is not ready": (pods(driver="Running"), False),
}


@pytest.mark.parametrize(("present", "want"), AFTER_READINESS.values(), ids=list(AFTER_READINESS))
def test_a_driver_that_was_ready_may_work_on_alone(present, want):
    assert KIND.ready(STATIC, present, was_ready=True) is want


@pytest.mark.parametrize(
    ("state", "threshold", "want"),
    [
        ("RunningHealthy", 1, True),
        ("RunningHealthy", 0, False),
        ("InitializedBelowThresholdExecutors", 1, False),
    ],
)
def test_only_a_threshold_makes_the_status_show_that_executors_ran(state, threshold, want):
    job = after(state) | {"spec": an_application(THREE, thresholds={"initExecutors": threshold})["spec"]}
    assert KIND.ready(job, pods()) is want


def test_each_role_gets_only_its_own_placement_after_the_users_own():
    job = an_application(executor={"spec": {"tolerations": [GPU, SPOT], "nodeSelector": {"disk": "ssd"}}})
    placement = {
        "driver": Placement(node_selector={"pool": "steady"}, tolerations=(GPU,)),
        "executor": Placement({"l": "1"}, {"a": "2"}, {"pool": "spot"}, (SPOT, {"key": "new"}), (GATE,)),
    }
    executor = {
        "metadata": {"labels": {"l": "1"}, "annotations": {"a": "2"}},
        "spec": {
            "tolerations": [GPU, SPOT, {"key": "new"}],
            "nodeSelector": {"disk": "ssd", "pool": "spot"},
            "schedulingGates": [GATE],
        },
    }
    placed = KIND.with_placement(job, placement)
    driver = {"spec": {"nodeSelector": {"pool": "steady"}, "tolerations": [GPU]}}
    assert placed == an_application(driver=driver, executor=executor)
    template = sets_by_name(placed)["executor"].template
    assert template["metadata"] == executor["metadata"]
    assert template["spec"].items() >= executor["spec"].items()


def test_a_template_made_for_labels_has_the_spec_that_spark_needs():
    placed = KIND.with_placement(an_application(), {"driver": Placement(labels={"l": "1"})})
    assert placed == an_application(driver={"metadata": {"labels": {"l": "1"}}, "spec": {}})


def test_an_empty_placement_changes_nothing():
    assert KIND.with_placement(STATIC, {"driver": Placement(), "executor": Placement()}) == STATIC
