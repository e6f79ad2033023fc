"""`usher record`: a capture of the events that Knative would send."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import click

from usher_cli.commands.record.recorder import Recorder
from usher_cli.console.connection import Connection
from usher_cli.console.options import context_option, kubeconfig_option, until_interrupted
from usher_cli.console.output import note
from usher_functions.standalone.source import Source
from usher_functions.subscriptions import subscriptions


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    default="-",
    help="A new file to write, in place of stdout.",
)
@click.option(
    "--keep-secrets", is_flag=True, help="Write objects whole, with any credentials in their specs."
)
@kubeconfig_option
@context_option
def record(output: Path, keep_secrets: bool, kubeconfig: Path | None, context: str | None) -> None:
    """Write the cluster's events as JSON Lines, until interrupted.

    The capture begins with an `add` event for each object that already exists, so that it can be
    replayed. Environment values, arguments and configuration that does not bear on scheduling are
    left out. Nothing is written to the cluster.

    \b
    Examples:
      usher record -o incident.jsonl
      usher replay incident.jsonl
    """
    cluster = Connection(kubeconfig, context).connect()
    with _opened(output) as file:
        recorder = Recorder(cluster, subscriptions(), file, keep_secrets)
        source = Source(cluster, recorder.write, note, existing=True)
        try:
            with until_interrupted():
                source.start(subscriptions())
                note(f"Recording {cluster.host}, after {recorder.count} existing objects. Ctrl-C stops it.")
                while True:
                    # A signal that another thread receives is handled only when this one wakes.
                    source.wait(0.5)
        finally:
            source.stop()
            recorder.close()
    note(f"Recorded {recorder.count} events.")


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    if str(path) == "-":
        yield sys.stdout
        return
    try:
        with open(
            path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)
        ) as file:
            try:
                yield file
            finally:
                # An empty file would only block the next try.
                if file.tell() == 0:
                    path.unlink()
    except FileExistsError:
        raise click.ClickException(f"{path} already exists. Remove it, or name another file.") from None
    except OSError as fault:
        raise click.ClickException(f"Cannot write {path}: {fault.strerror}.") from fault
