"""The options of `usher uninstall`, the order of its steps, and its reasons to refuse."""

import json
import shlex
import time
from contextlib import suppress
from pathlib import Path

import click

from usher_cli.commands.uninstall import cleanup, drivers, still_active
from usher_cli.commands.uninstall.cleanup import Effect, Inventory
from usher_cli.commands.uninstall.removal import Removal
from usher_cli.console.connection import Connection
from usher_cli.console.options import context_option, kubeconfig_option
from usher_cli.console.output import first_few, note, say
from usher_cli.installation.deployed import NAMESPACE, USER
from usher_cli.installation.installed import (
    find_installed,
    helm_release_of,
    in_writing_order,
    namespace_of,
    remove,
    why_fair_sharing_must_stay,
)
from usher_cli.installation.newer_state import why_too_new
from usher_cli.installation.ungating_policies import served_policies
from usher_core.client.cluster import Cluster
from usher_core.kinds import installed_kinds, queued_kinds
from usher_core.model.errors import NotFound
from usher_core.model.manifest import merge_patch
from usher_core.model.names import QUOTA_GATE, SWEEP_LEASE
from usher_core.model.resources import LEASES, NAMESPACES, Ref, Resource, is_object_name
from usher_core.rules.job import Job

_REVOKING_SECONDS = 10


@click.command()
@click.option("-n", "--namespace", help="Only this namespace, which Usher no longer manages. Default: all.")
@click.option("--all", "everything", is_flag=True, help="Remove the installation itself first.")
@click.option("--wait", is_flag=True, help="Stay to ungate executors until their jobs end.")
@click.option("--start-waiting", is_flag=True, help="Start the driver pods that wait, outside quota.")
@click.option("--dry-run", is_flag=True, help="Show what would happen, and change nothing.")
@kubeconfig_option
@context_option
def uninstall(
    namespace: str | None,
    everything: bool,
    wait: bool,
    start_waiting: bool,
    dry_run: bool,
    kubeconfig: Path | None,
    context: str | None,
) -> None:
    """Remove Usher's Workloads and marks, once Usher can no longer act.

    Running jobs run on, outside quota. Waiting jobs stay suspended, as their users wrote them. It is
    safe to interrupt and to repeat. The exit status is 1 if anything is left.

    The jobs' records of usage go too. To keep them, first save `usher usage -A -o csv`.

    A driver pod cannot stay suspended, since its spark-submit would wait for ever. So while one waits,
    this refuses, unless --start-waiting lets it start them.

    A running Spark job keeps making gated executors. A small MutatingAdmissionPolicy is left to
    ungate them, which a later run removes. A cluster that serves none needs --wait.

    \b
    Examples:
      usher uninstall --all --dry-run
      usher uninstall --all
      kubectl delete -k deploy/knative && usher uninstall
      usher uninstall -n research       # after taking it off the list of namespaces
    """
    if everything and namespace is not None:
        raise click.UsageError("--all removes Usher from every namespace. Leave out --all or --namespace.")
    cluster = Connection(kubeconfig, context).connect()
    if namespace is not None:
        _require_namespace(cluster, namespace)
    if cause := why_too_new(cluster, find_installed(cluster) if everything else {}, namespace or ""):
        raise click.ClickException(f"{cause} Use that release's `usher uninstall`. Nothing was changed.")
    found = cleanup.find(cluster, queued_kinds(), namespace or "")
    policies = served_policies(cluster)
    removal = Removal(cluster, namespace or "", dry_run, None if wait else policies, start_waiting)
    refusal = (
        _reason_to_refuse(cluster, found, namespace or "", everything)
        or ("" if everything else _why_pods_would_be_gated(cluster, policies, namespace or ""))
        or ("" if start_waiting else _why_drivers_would_hang(found))
    )
    if refusal := refusal or ("" if wait or removal.mutating else _why_executors_would_stay_gated(found)):
        if not dry_run:
            raise click.ClickException(refusal)
        note(f"A real run would refuse. {refusal}")
    if everything:
        _remove_installation(cluster, found.namespaces, dry_run)
    if not dry_run:
        _wait_until_none_is_gated(cluster, {namespace} if namespace else {"default", *found.namespaces})
        # The inventory is taken again, since Usher or its policies were at work until now.
        found = cleanup.find(cluster, queued_kinds(), namespace or "")
    left = removal.remove(found)
    if wait and found.runs and not dry_run:
        note(f"Ungating executors until these end: {first_few(str(run.job.ref) for run in found.runs)}.")
        removal.ungate_until_they_end(found.runs)
        found = cleanup.find(cluster, queued_kinds(), namespace or "")
        left = removal.remove(found)
    _say_how_to_start(found)
    if dry_run:
        note("The jobs' records of usage would go too. To keep them, first save `usher usage -A -o csv`.")
        note("This was a dry run, so nothing was changed.")
    else:
        _conclude(found, left, f"{namespace or 'any namespace'} of {cluster.host}")


def _conclude(found: Inventory, left: int, where: str) -> None:
    if left:
        or_wait = " With --wait, it ungates executors itself until their jobs end." if found.runs else ""
        raise click.ClickException(
            f"Left to do: {left}. Run this again once the causes above are gone.{or_wait}"
        )
    note(f"No Workload or mark of Usher's is left in {where}.")
    if found.runs:
        note("Once the running Spark jobs have ended, run this again to remove their policies.")


def _require_namespace(cluster: Cluster, namespace: str) -> None:
    # An unset shell variable must not mean every namespace, and a typo must not look like a success.
    if not is_object_name(namespace):
        raise click.BadParameter(f"{namespace!r} is not one namespace's name.", param_hint="--namespace")
    try:
        cluster.get(Ref(NAMESPACES, "", namespace))
    except NotFound:
        raise click.BadParameter(f"There is no namespace {namespace}.", param_hint="--namespace") from None


def _reason_to_refuse(cluster: Cluster, found: Inventory, namespace: str, everything: bool) -> str:
    if found.unknown_kinds:
        return (
            f"Usher has Workloads for {first_few(found.unknown_kinds)}, whose jobs it cannot restore "
            "without a description. Set USHER_KINDS_DIR to the folder of your descriptions."
        )
    if everything:
        return why_fair_sharing_must_stay(cluster)
    if not still_active.is_authorized(cluster, installed_kinds(), {namespace, *found.namespaces}):
        return ""
    if not namespace:
        return (
            "Usher still has its permissions, and would stop every job whose Workload is deleted. "
            "Add --all, or remove it first, with `kubectl delete -k` on the folder that you installed, "
            "and `kubectl delete -f` on any output of `usher kind manifests`."
        )
    if still_active.ignores(cluster, namespace):
        return ""
    return (
        f"Usher can still act in {namespace}, and would stop every job whose Workload is deleted. Deploy "
        "it with a list of namespaces that leaves this one out, and wait until its old pods are gone."
    )


def _why_pods_would_be_gated(cluster: Cluster, policies: Resource | None, namespace: str) -> str:
    if not (bindings := drivers.gating_bindings(cluster, policies, namespace)):
        return ""
    remedy = (
        f"Deploy Usher with a list of namespaces that leaves out {namespace}" if namespace else "Add --all"
    )
    return (
        f"The MutatingAdmissionPolicyBinding {first_few(bindings)} still gates new Spark pods, which "
        f"nothing would ungate. {remedy}, or delete that."
    )


def _wait_until_none_is_gated(cluster: Cluster, namespaces: set[str]) -> None:
    if gating := drivers.still_gated_in(cluster, namespaces):
        raise click.ClickException(
            f"New Spark pods in {first_few(gating)} still get the gate {QUOTA_GATE}, which nothing would "
            "remove. Have the admission policy that adds it deleted or limited, and run this again."
        )


def _why_drivers_would_hang(found: Inventory) -> str:
    if not (waiting := [str(job.ref) for job in found.jobs if drivers.waits(job)]):
        return ""
    return (
        f"Without Usher, these drivers and their submitters would wait for ever: {first_few(waiting)}. "
        "Let them start first, or delete them, or add --start-waiting, which starts them all outside quota."
    )


def _why_executors_would_stay_gated(found: Inventory) -> str:
    if not found.runs:
        return ""
    return (
        "The cluster serves no MutatingAdmissionPolicy, so nothing would ungate the new executors of "
        f"{first_few(str(run.job.ref) for run in found.runs)}. Let them end first, or add --wait, which "
        "stays to ungate them until they do."
    )


def _say_how_to_start(found: Inventory) -> None:
    if suspended := [job for job in found.jobs if cleanup.effect_on(job) is Effect.SUSPENDED]:
        say()
        say("To start a suspended job outside any queue, once Usher's admission policy no longer covers it:")
        for job in suspended:
            say(f"  {_start_command(job)}")


def _start_command(job: Job) -> str:
    unsuspended = job.kind.with_suspend(job.original, False)
    patch = json.dumps(merge_patch(job.original, unsuspended), separators=(",", ":"))
    target = (job.ref.resource.qualified_name, job.ref.name, "-n", job.ref.namespace)
    return shlex.join(["kubectl", "patch", *target, "--type=merge", "-p", patch])


def _remove_installation(cluster: Cluster, job_namespaces: set[str], dry_run: bool) -> None:
    """Delete the installation, and wait until its functions have lost their permissions."""
    installed = find_installed(cluster)
    if (namespace := namespace_of(installed)) != NAMESPACE:
        raise click.ClickException(
            f"Usher is installed in {namespace}, and --all knows only {NAMESPACE}. "
            "Delete it with your overlay, and run this without --all."
        )
    if release := helm_release_of(installed):
        raise click.ClickException(
            f"Usher was installed by Helm. Run `helm uninstall {release}`, and then `usher uninstall`."
        )
    if dry_run:
        for ref in reversed(in_writing_order(installed)):
            say(f"{ref} would be deleted.")
        return
    remove(cluster, installed, say)
    # The API server's view of RBAC lags a little, and a stopping pod still answers events.
    deadline = time.monotonic() + _REVOKING_SECONDS
    while still_active.is_authorized(cluster, installed_kinds(), {"", *job_namespaces}):
        if time.monotonic() > deadline:
            raise click.ClickException(
                f"A binding that is not Usher's own still lets {USER} write, so it could stop jobs whose "
                "Workloads are deleted. Delete that binding, and run this again."
            )
        time.sleep(0.2)
    with suppress(NotFound):
        cluster.delete(Ref(LEASES, NAMESPACE, SWEEP_LEASE), None)
    note(f"The namespace {NAMESPACE} stays, with anything of yours in it.")
