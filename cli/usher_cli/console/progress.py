"""Shows on a terminal how far long work has come. Short work, and a stderr that is piped, show nothing."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

from usher_cli.console.output import CLEAR_LINE, counted
from usher_core.client.cluster import ApiRequest, Cluster

AFTER_SECONDS = 1.0
_PAUSE_SECONDS = 0.1


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows its text in place of the last one. The line is cleared at the end."""
    first = due = time.monotonic() + AFTER_SECONDS

    def show(text: str) -> None:
        nonlocal due
        if time.monotonic() >= due and sys.stderr.isatty():
            due = time.monotonic() + _PAUSE_SECONDS
            click.echo(f"{CLEAR_LINE}{text}", err=True, nl=False)

    try:
        yield show
    finally:
        if due != first:
            click.echo(CLEAR_LINE, err=True, nl=False)


@contextmanager
def showing_reads(cluster: Cluster) -> Iterator[None]:
    """Show which resource is being read, and how many requests that has taken."""
    requests, before = Counter[str](), cluster.on_request
    with status_line() as show:

        def note(request: ApiRequest) -> None:
            requests[request.resource] += 1
            show(f"Reading {request.resource}: {counted(requests[request.resource], 'request')}")

        cluster.on_request = note
        try:
            yield
        finally:
            cluster.on_request = before
