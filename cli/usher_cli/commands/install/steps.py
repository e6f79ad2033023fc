"""The steps of `usher install`: plan the installation, roll it out, and run doctor's checks on it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

import click

from usher_cli.commands.doctor.checks import print_verdict
from usher_cli.commands.doctor.liveness import STALE_AFTER
from usher_cli.commands.install import changes
from usher_cli.commands.install.choices import Choices, Wishes
from usher_cli.commands.install.choosing import Unfit, choose, choose_offline
from usher_cli.commands.install.coverage import left_behind
from usher_cli.commands.install.manifests import manifests
from usher_cli.commands.install.previous import Previous, with_tuning
from usher_cli.commands.install.rollout import Rollout
from usher_cli.console.output import first_few, note, say
from usher_cli.installation.deployed import NAMESPACE
from usher_cli.installation.installed import (
    Installed,
    find_installed,
    helm_release_of,
    in_writing_order,
    namespace_of,
    ref_of,
    why_fair_sharing_must_stay,
)
from usher_cli.installation.newer_state import why_too_new
from usher_core import __version__
from usher_core.client.cluster import Cluster
from usher_core.model.errors import Forbidden
from usher_core.model.manifest import Manifest, dig, utc_now
from usher_core.model.settings import Settings
from usher_core.model.text import clean, sentence

_WITH_MUTATING = "are suspended by a policy, and get the LocalQueue `default` where there is one"
_NOT_IN_USE = "Usher's policies are not bound yet, so they hold no job."
_UNFINISHED = (
    "Usher's policies still hold new jobs, which start only while the earlier or the new functions run. "
    "What is no longer wanted is still in place."
)
_REPEAT = "Run this again once that is mended."


@dataclass(frozen=True)
class Plan:
    cluster: Cluster
    previous: Previous
    choices: Choices
    wanted: Installed
    abandon_jobs: bool


def plan(cluster: Cluster, wishes: Wishes, abandon_jobs: bool) -> Plan:
    """Decide what to install, and print a summary. This only reads from the cluster."""
    try:
        previous = Previous(find_installed(cluster))
    except Forbidden as fault:
        raise Unfit([f"{sentence(str(fault))} Run this as an administrator of the cluster."]) from fault
    if (namespace := namespace_of(previous.objects)) != NAMESPACE:
        cause = f"Usher is installed in {namespace}, and this command knows only {NAMESPACE}."
        raise Unfit([f"{cause} Upgrade it with your overlay, or remove that first."])
    if cause := why_too_new(cluster, previous.objects):
        raise Unfit([f"{cause} Install that release. To go back, first run its `usher uninstall --all`."])
    choices = choose(cluster, wishes, previous)
    wanted = {ref_of(each): with_tuning(each, previous, wishes.settings) for each in manifests(choices)}
    planned = Plan(
        cluster, previous, choices, {ref: wanted[ref] for ref in in_writing_order(wanted)}, abandon_jobs
    )
    if objections := _objections(planned):
        raise Unfit(objections)
    _summarize(cluster.host, choices)
    return planned


def offline(wishes: Wishes, operators: Sequence[str], mutating: str | None, *, oidc: bool) -> list[Manifest]:
    """Return the objects of a first installation on a cluster that the options describe."""
    choices = choose_offline(wishes, operators, mutating, oidc=oidc)
    _summarize("none was asked", choices)
    wanted = {ref_of(each): each for each in manifests(choices)}
    return [wanted[ref] for ref in in_writing_order(wanted)]


def show_changes(plan: Plan) -> None:
    """Print what `carry_out` would change, by the API server's own dry runs."""
    stored = _rollout(plan).rehearse()
    for line in (lines := list(changes.describe(plan.previous.objects, plan.wanted, stored))):
        say(line)
    note("This was a dry run, so nothing was changed." if lines else "Nothing would change.")


def carry_out(plan: Plan, seconds: float) -> None:
    rollout = _rollout(plan)
    rollout.rehearse()
    rollout.apply()
    # The objections are checked again, since jobs may have arrived during the wait.
    if faults := rollout.wait(seconds) or _objections(plan):
        state = _NOT_IN_USE if rollout.is_first else _UNFINISHED
        raise click.ClickException("\n".join([*map(clean, faults), state, _REPEAT]))
    rollout.finish(plan.choices)
    note("Usher is installed. Checking it:")
    created = dig(plan.previous.functions, "metadata", "creationTimestamp")
    new = created is None or utc_now() - datetime.fromisoformat(created) < STALE_AFTER
    print_verdict(plan.cluster, Settings.from_environment(plan.choices.settings), new=new)


def _rollout(plan: Plan) -> Rollout:
    if release := helm_release_of(plan.previous.objects):
        raise Unfit([f"Usher was installed by Helm. Change it with `helm upgrade {release} CHART`."])
    return Rollout(plan.cluster, plan.wanted, plan.previous.objects)


def _objections(plan: Plan) -> list[str]:
    objections = []
    if not plan.abandon_jobs and (jobs := left_behind(plan.cluster, plan.previous, plan.choices)):
        objections.append(
            f"This would drop the kind or the namespace of unfinished jobs: {first_few(jobs)}. Keep it, let "
            "them end, or add --abandon-jobs: waiting ones then never start, and running ones hold quota "
            "and may get no new executor."
        )
    if plan.previous.fair_sharing and not plan.choices.fair_sharing:
        objections.append(why_fair_sharing_must_stay(plan.cluster))
    return list(filter(None, objections))


def _summarize(cluster: str, choices: Choices) -> None:
    proof = "source tokens and OIDC" if choices.authenticated else "source tokens"
    summary = {
        "Version": __version__,
        "Cluster": cluster,
        "Kinds": ", ".join(kind.resource.qualified_name for kind in choices.kinds) or "none",
        "Spark's pods": "are queued" if choices.spark_submit else "are queued only with an application",
        "Namespaces": first_few(choices.namespaces, 20) or "all",
        "Runs": f"on Knative, with events authenticated by {proof}"
        if choices.knative
        else "as one Deployment",
        "New jobs": _WITH_MUTATING if choices.mutating_version else "must be created labelled and suspended",
        "Fair sharing": "on" if choices.fair_sharing else "off",
    }
    for heading, value in summary.items():
        note(f"{heading + ':':14}{value}")
