"""The options and the signal handling that several commands share."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

kubeconfig_option = click.option(
    "--kubeconfig",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The kubeconfig to use, in place of KUBECONFIG or ~/.kube/config.",
)
context_option = click.option("--context", help="The kubeconfig context to use, in place of the current one.")
crds_option = click.option(
    "--crds",
    multiple=True,
    type=click.Path(exists=True, allow_dash=True, path_type=Path),
    help="A file or folder of CRDs, or - for stdin. They replace built-in ones of the same name. Repeatable.",
)


@contextmanager
def until_interrupted() -> Iterator[None]:
    """Make Ctrl-C and SIGTERM end the block normally, without an error."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, previous)
