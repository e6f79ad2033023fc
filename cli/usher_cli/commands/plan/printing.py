"""Prints plans as text for people, or as Workloads for programs."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict

import click

from usher_cli.commands.plan.plans import Extent, Plan
from usher_cli.console.output import bad, bold, counted, dump, warning
from usher_cli.forecast.forecast import Forecast, Outlook
from usher_core.model.manifest import Manifest
from usher_core.model.quantity import format_amounts
from usher_core.model.text import clean

_HEADLINES = {
    Outlook.STARTS: "would start now",
    Outlook.PREEMPTS: "would start after a preemption",
    Outlook.WAITS: "would wait",
    Outlook.NEVER: "would never start",
    Outlook.UNKNOWN: "unknown",
}
_LONGEST = 2000


def print_plans(plans: Sequence[Plan], *, live: bool) -> None:
    click.echo("\n\n".join("\n".join(_description(each, live=live)) for each in plans))


def print_workloads(plans: Sequence[Plan], output: str) -> None:
    for each in plans:
        lines = list(_problems(each))
        if each.workload and "priority" not in each.workload["spec"]:
            lines.append(clean(f"Note: Its priority is left out. It comes {each.priority}."))
        if each.admission and each.has_queue_problem:
            forecast = each.admission.forecast
            lines.append(f"{bad(forecast.reason)}: {clean(' '.join(_sentences(forecast)), _LONGEST)}")
        for line in lines:
            click.echo(f"{_title(each)}: {line}", err=True)
    items = [each.workload for each in plans if each.workload]
    # The forecasts go beside the items, so that the items are exactly the Workloads that Usher would create.
    beside = {
        "elastic": [_job(each) | asdict(each.elastic) for each in plans if each.elastic],
        "forecasts": [
            _job(each) | _as_data(each.admission.forecast) | each.admission.details
            for each in plans
            if each.admission
        ],
    }
    listed = {"apiVersion": "v1", "kind": "List", "items": items}
    click.echo(dump(listed | {key: entries for key, entries in beside.items() if entries}, output))


def _job(plan: Plan) -> Manifest:
    assert plan.ref, "Only a job that was read is sized."
    resource = plan.ref.resource
    return {
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "namespace": plan.ref.namespace,
        "name": plan.ref.name,
    }


def _as_data(forecast: Forecast) -> Manifest:
    return {
        "outlook": forecast.outlook,
        "reason": forecast.reason,
        "cause": forecast.cause,
        "remedy": forecast.remedies,
        "doubts": forecast.doubts,
    }


def _description(plan: Plan, *, live: bool) -> Iterator[str]:
    rows = [(label, text) for label, text in (*_rows(plan), *_outlook(plan, live=live)) if text]
    width = max((len(label) for label, _ in rows), default=0)
    yield _title(plan)
    yield from (f"  {clean(label):{width}}  {clean(text, _LONGEST)}" for label, text in rows)
    yield from (f"  {line}" for line in _problems(plan))


def _outlook(plan: Plan, *, live: bool) -> Iterator[tuple[str, str]]:
    if plan.admission:
        forecast = plan.admission.forecast
        yield "outlook", _HEADLINES[forecast.outlook] + ("" if live else ", going by the queues in the input")
        yield from (("", each) for each in _sentences(forecast))


def _sentences(forecast: Forecast) -> Iterator[str]:
    yield forecast.cause
    if forecast.remedies:
        yield forecast.remedies
    yield from (f"Unsure: {each}" for each in forecast.doubts)


def _rows(plan: Plan) -> Iterator[tuple[str, str]]:
    yield "queue", plan.queue
    yield "priority", plan.priority
    if plan.demand:
        for submitted, pod_set in zip(plan.demand.as_submitted, plan.demand.pod_sets, strict=True):
            requests = _amounts(format_amounts(pod_set.pod.requests)) or "no requests"
            yield pod_set.name, f"{pod_set.count} x {requests}"
            yield from (("", line) for line in plan.demand.arithmetic(submitted))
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
        yield f"{(bad if problem.fails else warning)(problem.label)}: {clean(problem.message)}"


def _title(plan: Plan) -> str:
    return f"{bold(plan.subject)} ({plan.origin})"


def _amounts(quantities: dict[str, str]) -> str:
    return ", ".join(f"{name} {quantity}" for name, quantity in quantities.items())
