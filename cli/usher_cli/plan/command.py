"""`usher plan`"""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

import click

from usher_cli.common.manifests import Document, UnreadableManifest, files_option, read_manifests
from usher_cli.common.output import bad, bold, counted, dump, output_option, warning
from usher_cli.plan.as_stored import stored
from usher_cli.plan.elastic import Extent
from usher_cli.plan.input_objects import InputObjects
from usher_cli.plan.plans import Plan, plan_for
from usher_core.kinds import installed_kinds
from usher_core.model.kind import Kind
from usher_core.model.manifest import Manifest
from usher_core.model.names import State
from usher_core.model.quantity import format_amounts
from usher_core.model.settings import Settings
from usher_core.model.text import clean


@click.command()
@files_option
@click.option("-n", "--namespace", default="", help="The namespace of the objects that name none.")
@output_option
def plan(files: Sequence[str], namespace: str, output: str | None) -> None:
    """Show what jobs would ask of Kueue, without a cluster.

    Priority classes, LimitRanges, RuntimeClasses and a LocalQueue named default count if they are in the
    input. With -o it prints the Workloads. It exits with 1 on a SchedulingFailure, or if the input has
    no job.

    \b
      usher plan -f job.yaml -f queues.yaml
      kustomize build . | usher plan -f - -o yaml
    """
    settings, inputs = Settings.from_environment(os.environ), InputObjects(namespace)
    jobs = list(_jobs(read_manifests(files), inputs))
    if not jobs:
        known = ", ".join(f"{kind.resource.kind} ({kind.resource.api_version})" for kind in installed_kinds())
        raise click.ClickException(f"The input has no job. Usher queues {known}.")
    plans = [plan_for(kind, document, inputs, settings, namespace) for kind, document in jobs]
    if output:
        _print_workloads(plans, output)
    else:
        click.echo("\n\n".join("\n".join(_description(each)) for each in plans))
    if failed := sum(each.failed for each in plans):
        raise click.ClickException(f"{failed} of {len(plans)} jobs cannot be queued as written.")


def _jobs(documents: Sequence[Document], inputs: InputObjects) -> Iterator[tuple[Kind, Document]]:
    """Hands the other objects to `inputs`."""
    for document in documents:
        version, name = document.manifest.get("apiVersion"), document.manifest.get("kind")
        if not (version and name and isinstance(version, str) and isinstance(name, str)):
            raise UnreadableManifest(
                f"{document.origin} lacks apiVersion or kind. Add both, or leave it out."
            )
        if kind := _kind(version, name):
            yield kind, document
        elif not inputs.add(stored(document), document.origin):
            click.echo(clean(f"Passed over {name} ({document.origin})."), err=True)


def _kind(api_version: str, name: str) -> Kind | None:
    """Whatever the version or the case, so that a near miss is reported and not passed over."""
    wanted = (api_version.partition("/")[0].strip().lower(), name.strip().lower())
    return next((k for k in installed_kinds() if (k.resource.group, k.resource.kind.lower()) == wanted), None)


def _print_workloads(plans: Sequence[Plan], output: str) -> None:
    for each in plans:
        lines = list(_problems(each))
        if each.workload and "priority" not in each.workload["spec"]:
            lines.append(clean(f"Note: Its priority is left out. It comes {each.priority}."))
        for line in lines:
            click.echo(f"{_title(each)}: {line}", err=True)
    items = [each.workload for each in plans if each.workload]
    # Beside the items, so that they stay the Workloads that Usher would create.
    beside = {"elastic": ranges} if (ranges := list(_ranges(plans))) else {}
    click.echo(dump({"apiVersion": "v1", "kind": "List", "items": items, **beside}, output))


def _ranges(plans: Sequence[Plan]) -> Iterator[Manifest]:
    for each in plans:
        if each.ref and each.elastic:
            resource = each.ref.resource
            job = {"apiVersion": resource.api_version, "kind": resource.kind}
            yield job | {"namespace": each.ref.namespace, "name": each.ref.name} | asdict(each.elastic)


def _description(plan: Plan) -> Iterator[str]:
    rows = [(label, text) for label, text in _rows(plan) if text]
    width = max((len(label) for label, _ in rows), default=0)
    yield _title(plan)
    yield from (f"  {clean(label):{width}}  {clean(text)}" for label, text in rows)
    yield from (f"  {line}" for line in _problems(plan))


def _rows(plan: Plan) -> Iterator[tuple[str, str]]:
    yield "queue", plan.queue
    yield "priority", plan.priority
    if plan.demand:
        for submitted, pod_set in zip(plan.demand.as_submitted, plan.demand.pod_sets, strict=True):
            requests = _amounts(format_amounts(pod_set.pod.requests)) or "no requests"
            yield pod_set.name, f"{pod_set.count} x {requests}"
            yield from (("", line) for line in submitted.arithmetic)
    if plan.elastic is None:
        yield "total", _amounts(plan.total)
        return
    most = plan.elastic.most
    yield "guarantee", _extent(plan.elastic.guarantee)
    yield (
        "at most",
        _extent(most) if most else "no maximum: as many executors as Spark asks for and Kueue admits",
    )


def _extent(extent: Extent) -> str:
    return f"{_amounts(extent.requests)}, with {counted(extent.executors, 'executor')}"


def _problems(plan: Plan) -> Iterator[str]:
    for problem in plan.problems:
        style: Callable[[str], str] = bad if problem.label == State.SCHEDULING_FAILURE else warning
        yield f"{style(problem.label)}: {clean(problem.message)}"


def _title(plan: Plan) -> str:
    return f"{bold(plan.subject)} ({plan.origin})"


def _amounts(quantities: dict[str, str]) -> str:
    return ", ".join(f"{name} {quantity}" for name, quantity in quantities.items())
