"""What a script learns from the real spark-submit, and from `usher wait`. The pods only play Spark."""

import sys

from tests.conformance.live import PREEMPTION
from tests.conformance.namespaces.tenant import default_queue
from tests.conformance.namespaces.test_drivers import PRIORITY, PROGRAM, ends, gets_its_executors, submit
from usher_cli.commands.wait.outcome import Exit
from usher_cli.sandbox.process import Process


def waiting_for(ns, tenant, name):
    """Start `usher wait`. `Tenant.run` would take any exit code but 0 for a fault."""
    usher = [sys.executable, "-c", "from usher_cli.main import usher; usher()"]
    flags = ["-n", ns.name, "--kubeconfig", ns.sandbox.kubeconfig]
    return Process("wait", [*usher, "wait", f"pod/{name}", *flags], tenant.directory / f"wait-{name}.log")


def exit_code(wait, process):
    wait.until(lambda: process.status is not None)
    return process.status


def test_spark_submit_exits_with_0_for_a_preempted_driver_and_wait_does_not(ns, quota, wait, tenant):
    tenant.play_spark()
    default_queue(ns, wait, cpus=3, preemption=PREEMPTION)
    settings = {"spark.executor.instances": 2, PRIORITY: quota.priority("routine", 1)}
    spark_submit = tenant.spark_submit("cluster", PROGRAM, settings, "routine")
    gets_its_executors(ns, wait, tenant, "routine")
    with waiting_for(ns, tenant, "routine") as routine:
        wait.until(lambda: "Running" in routine.log.read_text())
        submit(tenant, "urgent", {PRIORITY: quota.priority("urgent", 100)})
        assert (exit_code(wait, spark_submit), exit_code(wait, routine)) == (0, Exit.DELETED)
    with waiting_for(ns, tenant, "urgent") as urgent:
        gets_its_executors(ns, wait, tenant, "urgent")
        ends(ns, wait, tenant, "urgent")
        assert exit_code(wait, urgent) == Exit.SUCCESS


def test_wait_gives_up_on_a_driver_that_never_fits(ns, wait, tenant):
    tenant.play_spark()
    default_queue(ns, wait, cpus=2)
    submit(tenant, "job")
    with waiting_for(ns, tenant, "job") as waiting:
        assert exit_code(wait, waiting) == Exit.NEVER_ADMITTED
    assert "NeverFits" in waiting.log.read_text()
