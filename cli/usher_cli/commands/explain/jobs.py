"""The explanation of a job, or of the driver that is queued in its place."""

from dataclasses import replace

from usher_cli.commands.explain import losses, remedies
from usher_cli.commands.explain.causes import summarize
from usher_cli.commands.explain.explanation import Explanation
from usher_cli.commands.explain.sections import sections_for
from usher_cli.inspection.job import Inspection


def explanation(inspection: Inspection) -> Explanation:
    if driver := inspection.queued_driver:
        own, name = explanation(driver), driver.job.metadata.name
        cause = f"Its driver, pod/{name}, is queued in its place. {own.summary.cause}"
        return replace(own, ref=inspection.job.ref, summary=replace(own.summary, cause=cause), driver=name)
    summary = summarize(inspection)
    sections = sections_for(inspection, summary)
    if inspection.job.is_pod:
        summary = remedies.fitted(summary, remedies.FOR_DRIVERS)
    counts = inspection.executors.counts if inspection.executors else None
    lost = losses.of(inspection)
    return Explanation(
        inspection.job.ref,
        inspection.state,
        summary,
        sections,
        inspection.client.forbidden,
        counts,
        losses=lost if counts or lost.total else None,
    )
