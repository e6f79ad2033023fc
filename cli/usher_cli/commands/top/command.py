"""The command line of `usher top`."""

import time
from collections.abc import Callable
from pathlib import Path

import click
from rich.console import Console
from rich.live import Live
from rich.text import Text

from usher_cli.commands.top import drawing, queues
from usher_cli.console.connection import Connection, all_namespaces_option, namespace_option
from usher_cli.console.options import context_option, kubeconfig_option, until_interrupted
from usher_cli.console.progress import showing_reads
from usher_core.model.errors import Unavailable
from usher_core.model.text import clean

WATCH_SECONDS = 2.0


@click.command()
@namespace_option
@all_namespaces_option
@click.option("-w", "--watch", is_flag=True, help="Keep it up to date, until interrupted.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    default=10,
    show_default=True,
    help="The most jobs to show of those that hold a queue, and of those that wait for it.",
)
@kubeconfig_option
@context_option
def top(
    namespace: str | None,
    all_namespaces: bool,
    watch: bool,
    limit: int,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Show how full each queue is, who holds its quota, and who waits.

    It shows the ClusterQueues that the namespace uses, with all their jobs that you may see. Each bar is one
    resource on one flavor: the part in use (#), the part borrowed from the cohort (+) and the free part (.).
    A terminal shows those in green, yellow and grey.

    \b
    Columns:
      HOLDS      The quota that the job has now, with its extra executors.
      EXTRAS     How many executors it has beyond its guarantee.
      WAITS FOR  The quota that it has asked for and not yet got.

    The largest holders come first, and then the waiting jobs by priority and age. It exits with 1 if it could
    not look, as when you may not list Workloads. The bars need the right to read ClusterQueues, which the
    ClusterRole usher-view-queues gives. For scripts, use `usher list -o json`.

    \b
    Examples:
      usher top
      usher top -A --watch
    """
    connection, console = Connection(kubeconfig, context, namespace), Console()
    cluster = connection.connect()

    def picture() -> Text:
        overview = queues.read(cluster, connection.namespace, everywhere=all_namespaces)
        return drawing.draw(overview, limit, plain=not console.is_terminal or console.options.ascii_only)

    with showing_reads(cluster):
        first = picture()
    if not watch:
        console.print(first, soft_wrap=True)
    elif console.is_terminal:
        with Live(first, console=console, auto_refresh=False, screen=True) as live:
            _follow(picture, first, lambda text: live.update(text, refresh=True))
    else:
        _follow(picture, first, lambda text: console.print(text, end="\n\n", soft_wrap=True))


def _follow(picture: Callable[[], Text], shown: Text, show: Callable[[Text], None]) -> None:
    """Show each new picture. A large cluster is read less often, so as to spare its API server."""
    seconds = 0.0
    with until_interrupted():
        show(shown)
        while True:
            time.sleep(max(WATCH_SECONDS, 4 * seconds))
            began = time.monotonic()
            try:
                latest = picture()
            except Unavailable as fault:
                latest = Text(f"{clean(str(fault))} Trying again.")
            seconds = time.monotonic() - began
            if latest != shown:
                show(shown := latest)
