"""A real shuffle job loses executors to real preemptions, and still gives the right answer."""

import pytest

from tests.conformance.live import PREEMPTION
from tests.conformance.namespaces.tenant import default_queue, running_executors
from tests.conformance.preemption.shuffle import CLIENT, MAP, OPERATOR, REDUCE, SUBMIT, dynamic

DECOMMISSION = "spark.decommission.enabled"
HANDED_OVER = "all blocks migrated"


def loses_extras(ns, quota, wait, judge, shuffle, newcomers, settings, while_writing, while_reading, **plan):
    """Runs the job to its end. Each lost executor has shuffle data and a running task. Returns them.

    An executor that is lost in the map stage is replaced. In the reduce stage the newcomers stay.
    """
    default_queue(ns, wait, cpus=3, preemption=PREEMPTION)
    shuffle.pause()
    shuffle.start(dynamic(1 + while_reading) | settings, **plan)
    seen = set()
    for _ in range(while_writing):
        seen |= shuffle.have_written(2)
        with shuffle.working():
            newcomer = newcomers.preempt()
        newcomers.end(newcomer)

    quota.set_quota(2 + while_reading)
    seen |= shuffle.have_written(1 + while_reading)
    shuffle.hurry(MAP)
    shuffle.has_executors(1 + while_reading, REDUCE)
    with shuffle.working():
        for _ in range(while_reading):
            newcomers.preempt()
    lost = seen - shuffle.has_executors(1, REDUCE)

    shuffle.gives_the_right_answer()
    assert len(lost) == shuffle.losses()["preempted"] == while_writing + while_reading
    assert "crashed" not in shuffle.losses()
    assert f"{len(lost)} executors were preempted" in ns.message()
    assert judge.started_in_order() == ["job"]
    return lost


def handed_over(shuffle, executors):
    return {number for number in executors if HANDED_OVER in shuffle.executor_log(number)}


@pytest.mark.parametrize(
    ("spark", "route", "script", "megabytes"),
    [
        ("installed", OPERATOR, False, 1),
        ("second", SUBMIT, True, 1),
        ("installed", SUBMIT, True, 400),
        ("second", OPERATOR, False, 400),
    ],
)
def test_a_job_loses_ten_executors_and_redoes_no_map_task(
    ns, quota, wait, judge, shuffle, newcomers, report, megabytes
):
    lost = loses_extras(
        ns, quota, wait, judge, shuffle, newcomers, {}, while_writing=6, while_reading=4, megabytes=megabytes
    )
    report(f"{megabytes} MB, {shuffle.redone_map_tasks()} map tasks redone. {newcomers.summary_of_waits()}")
    assert (shuffle.redone_map_tasks(), handed_over(shuffle, lost)) == (0, lost)


@pytest.mark.parametrize(("spark", "route", "script"), [("second", OPERATOR, True)])
def test_a_job_that_turns_on_decommissioning_itself_uses_its_images_script(
    ns, quota, wait, judge, shuffle, newcomers, report
):
    lost = loses_extras(
        ns, quota, wait, judge, shuffle, newcomers, {DECOMMISSION: "true"}, while_writing=1, while_reading=2
    )
    report(f"its own script, {shuffle.redone_map_tasks()} map tasks redone. {newcomers.summary_of_waits()}")
    assert (shuffle.redone_map_tasks(), handed_over(shuffle, lost)) == (0, lost)
    assert all("SIGPWR" in shuffle.executor_log(number) for number in lost)


@pytest.mark.parametrize(
    ("spark", "route", "decommission", "while_writing"),
    [("installed", SUBMIT, "true", 6), ("second", OPERATOR, "false", 1)],
    ids=["its image lacks the script", "it turns decommissioning off"],
)
def test_a_job_whose_executors_cannot_decommission_redoes_their_work(
    ns, quota, wait, judge, shuffle, newcomers, report, decommission, while_writing
):
    lost = loses_extras(
        ns,
        quota,
        wait,
        judge,
        shuffle,
        newcomers,
        {DECOMMISSION: decommission},
        while_writing,
        while_reading=4,
    )
    report(
        f"no decommissioning, {shuffle.redone_map_tasks()} map tasks redone. {newcomers.summary_of_waits()}"
    )
    assert shuffle.redone_map_tasks() >= len(lost)
    assert handed_over(shuffle, lost) == set()


@pytest.mark.parametrize(("spark", "route"), [("installed", OPERATOR), ("second", SUBMIT)])
def test_a_task_that_outlasts_the_grace_period_is_preempted_five_times(ns, wait, shuffle, newcomers, report):
    """Spark's own limits are four tries of a task and, with this maximum, four failed executors."""
    default_queue(ns, wait, cpus=3, preemption=PREEMPTION)
    shuffle.pause()
    shuffle.start(dynamic(2))
    for _ in range(5):
        shuffle.has_executors(2)
        newcomers.end(newcomers.preempt())

    shuffle.gives_the_right_answer()
    report(f"long tasks. {newcomers.summary_of_waits()}")
    assert (
        len(shuffle.tasks(MAP, finished=False))
        == shuffle.driver_log().count("Not counting this failure")
        == 5
    )
    assert (shuffle.losses()["preempted"], "crashed" in shuffle.losses()) == (5, False)
    assert "OOM is detected" not in shuffle.driver_log()


@pytest.mark.parametrize(("spark", "route"), [("second", SUBMIT)])
def test_a_program_that_asks_for_seven_executors_runs_on_when_five_are_taken(
    ns, wait, shuffle, newcomers, report
):
    """Usher cannot see the program's count, so it reserves Spark's default of two."""
    default_queue(ns, wait, cpus=8, preemption=PREEMPTION)
    shuffle.pause()
    shuffle.start({}, annotations={}, in_program={"spark.executor.instances": "7"})
    seen = shuffle.have_written(7)
    assert ns.counts() == [1, 2]

    with shuffle.working():
        newcomers.preempt(cpus=5)
    lost = seen - shuffle.has_executors(2)
    shuffle.gives_the_right_answer()
    report(f"five at once, {shuffle.redone_map_tasks()} map tasks redone. {newcomers.summary_of_waits()}")
    assert (shuffle.losses()["preempted"], shuffle.redone_map_tasks(), handed_over(shuffle, lost)) == (
        5,
        0,
        lost,
    )


@pytest.mark.parametrize(("spark", "route"), [("installed", CLIENT), ("second", CLIENT)])
def test_a_session_in_client_mode_decommissions_an_executor_and_is_warned(
    ns, quota, wait, shuffle, newcomers, report
):
    # The quota comes in two steps, so that the two executors do not share a block and go together.
    default_queue(ns, wait, cpus=1, preemption=PREEMPTION)
    shuffle.pause()
    shuffle.start(dynamic(2))
    shuffle.has_executors(1)
    quota.set_quota(2)
    seen = shuffle.have_written(2)
    pods = running_executors(ns)

    # A session's first executors have its own priority, so only a higher one preempts them.
    with shuffle.working():
        newcomers.preempt(priority=10)
    lost = seen - shuffle.has_executors(1)
    shuffle.gives_the_right_answer()
    report(f"{shuffle.redone_map_tasks()} map tasks redone. {newcomers.summary_of_waits()}")
    assert (len(lost), shuffle.redone_map_tasks(), handed_over(shuffle, lost)) == (1, 0, lost)
    assert [reason for pod in pods for reason in ns.warnings(pod)] == ["ClientModeSettings"]
