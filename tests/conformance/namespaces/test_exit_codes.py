"""What a script learns from the real spark-submit, and from `usher wait`. The pods only play Spark."""

import sys

from tests.conformance.namespaces.namespace_world import PREEMPTION
from tests.conformance.namespaces.test_drivers import PRIORITY, PROGRAM, ends, gets_its_executors, submit
from usher_cli.commands.wait.outcome import Exit
from usher_cli.sandbox.process import Process


def waiting_for(world, name):
    """Start `usher wait`. The world does not run it, since it takes any exit code but 0 for a fault."""
    usher = [sys.executable, "-c", "from usher_cli.main import usher; usher()"]
    flags = ["-n", world.namespace, "--kubeconfig", world.sandbox.kubeconfig]
    return Process("wait", [*usher, "wait", f"pod/{name}", *flags], world.directory / f"wait-{name}.log")


def exit_code(world, process):
    world.until(lambda: process.status is not None)
    return process.status


def test_spark_submit_exits_with_0_for_a_preempted_driver_and_wait_does_not(world):
    world.play_spark()
    world.default_queue(cpus=3, preemption=PREEMPTION)
    settings = {"spark.executor.instances": 2, PRIORITY: world.priority("routine", 1)}
    spark_submit = world.spark_submit("cluster", PROGRAM, settings, "routine")
    gets_its_executors(world, "routine")
    with waiting_for(world, "routine") as routine:
        world.until(lambda: "Running" in routine.log.read_text())
        submit(world, "urgent", {PRIORITY: world.priority("urgent", 100)})
        assert (exit_code(world, spark_submit), exit_code(world, routine)) == (0, Exit.DELETED)
    with waiting_for(world, "urgent") as urgent:
        gets_its_executors(world, "urgent")
        ends(world, "urgent")
        assert exit_code(world, urgent) == Exit.SUCCESS


def test_wait_gives_up_on_a_driver_that_never_fits(world):
    world.play_spark()
    world.default_queue(cpus=2)
    submit(world, "job")
    with waiting_for(world, "job") as waiting:
        assert exit_code(world, waiting) == Exit.NEVER_ADMITTED
    assert "NeverFits" in waiting.log.read_text()
