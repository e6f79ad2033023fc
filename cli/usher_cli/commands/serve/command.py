"""`usher serve`: the functions on this machine, with or without a stand-in for Knative."""

import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import click

from usher_cli.commands.serve.credentials import require_right_to_start
from usher_cli.commands.serve.environment import environment_for
from usher_cli.console.connection import Connection
from usher_cli.console.options import context_option, kubeconfig_option, until_interrupted
from usher_cli.console.output import note
from usher_cli.sandbox.functions import Functions, is_log_entry, run_functions
from usher_core.model.settings import Settings
from usher_functions.standalone.feed import feeding
from usher_functions.standalone.function_server import ROUTER
from usher_functions.subscriptions import subscriptions

_RELAY_SECONDS = 0.1


@click.command()
@click.option("--watch", is_flag=True, help="Also feed the functions the events that Knative would send.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8080, show_default=True, help="0 picks a free one."
)
@click.option("--target", default=ROUTER, show_default=True, help="The function to run.")
@click.option(
    "--sweep-seconds",
    type=click.IntRange(1, 86_400),
    default=60,
    show_default=True,
    help="With --watch, the time between sweeps.",
)
@kubeconfig_option
@context_option
def serve(
    watch: bool, port: int, target: str, sweep_seconds: int, kubeconfig: Path | None, context: str | None
) -> None:
    """Run the functions on loopback, against the current cluster.

    They act with your credentials, on every job that has a queue label. Their log goes to
    stdout, one JSON line for each event. Where Usher's admission policy applies, only Usher's
    own ServiceAccount will do.

    \b
    Examples:
      usher serve --watch                   # all of Usher, without Knative
      usher serve --target on_application   # one function, for you to send events to
    """
    if watch and target != ROUTER:
        raise click.UsageError(
            f"--watch sends every kind of event, which only {ROUTER} takes. Drop --target."
        )
    settings = Settings.from_environment(os.environ)
    connection = Connection(kubeconfig, context)
    cluster = connection.connect()
    require_right_to_start(cluster, settings)
    with until_interrupted(), ExitStack() as cleanup:
        with environment_for(connection) as environment:
            functions = cleanup.enter_context(run_functions(environment, target, port))
        cleanup.callback(_relay_log, functions)
        pause: Callable[[float], None] = time.sleep
        if watch:
            wanted = subscriptions(with_fair_sharing=True)
            feed = feeding(functions.url, cluster, settings, wanted, sweep_seconds, note)
            # This way to sleep raises if a watch has died.
            pause = cleanup.enter_context(feed).source.wait
        doing = "watching" if watch else "for"
        note(f"Serving {target} at {functions.url}, {doing} {cluster.host}. Ctrl-C stops it.")
        while True:
            pause(_RELAY_SECONDS)
            _relay_log(functions)
            functions.check()


def _relay_log(functions: Functions) -> None:
    for line in functions.new_log_lines():
        if is_log_entry(line):
            click.echo(line)
        else:
            note(line)
