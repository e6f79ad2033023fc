"""Removes the installation itself, and makes sure that its functions can no longer act."""

import time
from contextlib import suppress

import click

from usher_cli.commands.uninstall.still_active import is_authorized
from usher_cli.console.output import note, say
from usher_cli.installation.deployed import NAMESPACE, USER
from usher_cli.installation.installed import find_installed, in_writing_order, namespace_of, remove
from usher_core.client.cluster import Cluster
from usher_core.kinds import installed_kinds
from usher_core.model.errors import NotFound
from usher_core.model.names import SWEEP_LEASE
from usher_core.model.resources import LEASES, Ref

_REVOKING_SECONDS = 10


def remove_all(cluster: Cluster, job_namespaces: set[str], dry_run: bool) -> None:
    installed = find_installed(cluster)
    if (namespace := namespace_of(installed)) != NAMESPACE:
        raise click.ClickException(
            f"Usher is installed in {namespace}, and --all knows only {NAMESPACE}. "
            "Delete it with your overlay, and run this without --all."
        )
    if dry_run:
        for ref in reversed(in_writing_order(installed)):
            say(f"{ref} would be deleted.")
        return
    remove(cluster, installed, say)
    # The API server's view of RBAC lags a little, and a stopping pod still answers events.
    deadline = time.monotonic() + _REVOKING_SECONDS
    while is_authorized(cluster, installed_kinds(), {"", *job_namespaces}):
        if time.monotonic() > deadline:
            raise click.ClickException(
                f"A binding that is not Usher's own still lets {USER} write, so it could stop jobs whose "
                "Workloads are deleted. Delete that binding, and run this again."
            )
        time.sleep(0.2)
    with suppress(NotFound):
        cluster.delete(Ref(LEASES, NAMESPACE, SWEEP_LEASE), None)
    note(f"The namespace {NAMESPACE} stays, with anything of yours in it.")
