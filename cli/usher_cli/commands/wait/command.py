"""The command line of `usher wait`."""

import math
import re
from pathlib import Path

import click

from usher_cli.commands.wait.watcher import JobWatcher
from usher_cli.console.connection import Connection, namespace_option
from usher_cli.console.options import context_option, kubeconfig_option
from usher_cli.console.output import note, say
from usher_cli.inspection import targets

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(ms|s|m|h)"


def _seconds(_ctx: click.Context, _param: click.Parameter, text: str | None) -> float:
    if text is None:
        return math.inf
    if text != "0" and not re.fullmatch(f"({_PART})+", text):
        raise click.BadParameter(f"{text!r} is not a duration. Give units, as in 90s, 30m or 1h30m.")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_PART, text))


@click.command()
@targets.target_argument
@click.option(
    "--for",
    "until",
    type=click.Choice(["started", "finished"], case_sensitive=False),
    default="finished",
    show_default=True,
    help="What to wait for.",
)
@click.option(
    "--timeout",
    metavar="DURATION",
    callback=_seconds,
    help="Give up after so long, such as 2h. 0 looks once.",
)
@click.option(
    "--keep-waiting",
    is_flag=True,
    help="Wait even if its queue can never admit it, since the queue may change.",
)
@namespace_option
@kubeconfig_option
@context_option
def wait(
    target: tuple[str, ...],
    until: str,
    timeout: float,
    keep_waiting: bool,
    namespace: str | None,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Wait for a job, through queueing and preemption.

    There is no time limit unless you give --timeout. With `--for started`, the wait ends once the job is
    unsuspended and its operator has begun the run.

    \b
    Exit codes:
      0  The job succeeded or, with `--for started`, started.
      1  It does not exist, you may not read it, or the API server gave no
         answer for 15 minutes (30 seconds at first).
      2  The command was used wrongly.
      3  It failed, or was cancelled before it started.
      4  It cannot be queued as written (SchedulingFailure).
      5  Its Workload was deactivated, by a person or by Kueue.
      6  It was deleted, or replaced by another of the same name. An evicted
         driver pod is deleted, and has to be submitted again.
      7  The timeout passed.
      8  Kueue will never admit it, as the job and the queues stand.

    Code 8 comes at once if the job is too large, matches no flavor or requests a resource that has no quota.
    It comes after two minutes if the queue is missing or refuses the namespace, and never for a stopped
    queue. The job stays queued, and would start if its queue changed.

    You need get, list and watch on the job's kind, get and list on Workloads, and for code 8 get on
    LocalQueues. With get alone the command polls, and can miss the end of a job that is deleted at once.

    \b
    Examples:
      usher wait sparkapp/report --timeout 6h
      usher wait pod/report-driver
      usher wait sparkcluster/shared --for started
    """
    kind, name = targets.split(target)
    watcher = JobWatcher(
        Connection(kubeconfig, context, namespace), until, timeout, note, keep_waiting=keep_waiting
    )
    job, result = watcher.wait(kind, name)
    say(f"{job.ref} {result.text}")
    raise click.exceptions.Exit(int(result.exit))
