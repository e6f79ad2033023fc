"""Watches a cluster, and writes each event that Knative would send as a line of JSON."""

import json
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import click

from usher_cli.commands.record.redact import redact_any
from usher_cli.console.connection import Connection
from usher_cli.console.options import context_option, kubeconfig_option, until_interrupted
from usher_cli.console.output import note
from usher_core.client.cluster import Cluster
from usher_core.model.errors import ClusterError
from usher_core.model.resources import Ref
from usher_functions.standalone.events import RESOURCE_PREFIX, UNLABELLED, Event
from usher_functions.standalone.source import Source
from usher_functions.subscriptions import Subscription, subscriptions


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

    Each line is a CloudEvent, as Knative would send it. The capture begins with an `add` event for each
    object that already exists, so that it can be replayed. Nothing is written to the cluster, and no
    ConfigMap is recorded. With -o, the file must be new, and only you can read it.

    \b
    Unless you give --keep-secrets, these are redacted or left out:
      - Environment values, arguments, commands and inline files.
      - Values in sparkConf, other configuration and JVM options, except booleans
        and those that bear on size or scheduling. The keys stay.
      - The user, password, query and fragment of a URL, and JDBC URLs whole.
      - Values of annotations, except Kueue's and Usher's.
      - Messages in a job's status, and managedFields.
      - Most of a pod. Its metadata, images, resources, placement and phase stay.

    Names, labels, images and Kueue's messages stay, so read a capture before you publish it.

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


class Recorder:
    def __init__(
        self, cluster: Cluster, subscriptions: Iterable[Subscription], output: TextIO, keep_secrets: bool
    ) -> None:
        self.count = 0
        self._cluster = cluster
        self._selected = {
            (s.resource.api_version, s.resource.kind): s.resource for s in subscriptions if s.selector
        }
        self._output = output
        self._keep_secrets = keep_secrets
        self._lock = threading.Lock()
        self._closed = False

    def write(self, event: Event) -> None:
        if event["type"] == RESOURCE_PREFIX + "delete" and self._still_exists(event):
            event = {**event, UNLABELLED: "true"}
        if not self._keep_secrets:
            event = {**event, "data": redact_any(event["data"])}
        with self._lock:
            if not self._closed:
                self._output.write(json.dumps(event, separators=(",", ":")) + "\n")
                self._output.flush()
                self.count += 1

    def close(self) -> None:
        """Stop recording once the current line is written, so that a capture never ends in half a line."""
        with self._lock:
            self._closed = True

    def _still_exists(self, event: Event) -> bool:
        resource = self._selected.get((event["apiversion"], event["kind"]))
        if resource is None:
            return False
        try:
            live = self._cluster.get(Ref(resource, event["namespace"], event["name"]))
        except ClusterError:
            return False
        return bool(live["metadata"]["uid"] == event["data"]["metadata"]["uid"])
