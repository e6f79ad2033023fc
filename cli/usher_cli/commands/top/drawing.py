"""Draws each queue as bars and a table of jobs. Names go in as text, so that none is read as markup."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from rich.text import Text

from usher_cli.commands.top.queues import JobInQueue, Overview, Queue
from usher_cli.console.output import counted, table
from usher_cli.inspection.workloads import as_cell
from usher_core.model.quantity import add_amounts
from usher_core.model.queues import FlavorResource, Quota
from usher_core.model.text import clean

_BAR_WIDTH = 30
# These are for the used, the borrowed and the free part of a bar.
_STYLES, _BLOCKS, _PLAIN = ("green", "yellow", "dim"), "█▓░", "#+."


def draw(overview: Overview, limit: int, *, plain: bool) -> Text:
    parts = [Text("\n").join(_queue(each, limit, plain, overview.is_whole)) for each in overview.queues]
    notes = [Text("\n".join(map(clean, overview.notes)), "dim")] if overview.notes else []
    nothing = Text("There is no queue here. Try -A, or -n with a namespace that has a LocalQueue.")
    picture = Text("\n\n").join([*(parts or [nothing]), *notes])
    picture.no_wrap = True
    return picture


def _queue(queue: Queue, limit: int, plain: bool, is_whole: bool) -> Iterator[Text]:
    cohort = queue.stored and queue.stored.spec.cohort_name
    yield Text(clean(f"ClusterQueue {queue.name}{f', in cohort {cohort}' if cohort else ''}"), "bold")
    quotas = queue.stored.spec.quotas if queue.stored else {}
    # The queue's status counts the Workloads that are out of sight, but it lags.
    reserved = queue.stored.status.reserved if queue.stored and not is_whole else {}
    used = {
        key: max(queue.seen.get(key, Fraction(0)), reserved.get(key, 0)) for key in [*quotas, *queue.seen]
    }
    labels = {key: clean(f"{key.resource} on {key.flavor}") for key in used}
    for key, amount in used.items():
        label = f"  {labels[key]:{max(map(len, labels.values()))}}  "
        yield Text.assemble(label, *_bar(key, Fraction(amount), quotas.get(key), plain))
    if jobs := _jobs(queue, limit):
        yield Text("\n".join(f"  {line}" for line in jobs))
    unseen = add_amounts(*({key.resource: n - queue.seen.get(key, Fraction(0))} for key, n in used.items()))
    if unseen := {name: amount for name, amount in unseen.items() if amount}:
        yield Text(clean(f"  Kueue also counts {as_cell(unseen)}, for jobs that are not shown."))


def _bar(
    key: FlavorResource, used: Fraction, quota: Quota | None, plain: bool
) -> list[str | tuple[str, str]]:
    if quota is None:
        return [f"{key.quantity(used)} held by these jobs"]
    nominal = quota.nominal_quota
    whole, borrowed = max(used, nominal) or 1, max(used - nominal, Fraction(0))
    # Any use at all takes at least one cell.
    filled, beyond = (max(round(_BAR_WIDTH * each / whole), each > 0) for each in (used, borrowed))
    widths = (filled - beyond, beyond, _BAR_WIDTH - filled)
    cells = zip(_PLAIN if plain else _BLOCKS, widths, _STYLES, strict=True)
    figures = f"  {key.quantity(used)} of {key.quantity(nominal)}"
    if borrowed:
        most = "" if quota.borrowing_limit is None else f" of at most {key.quantity(quota.borrowing_limit)}"
        figures += f", {key.quantity(borrowed)} borrowed{most}"
    return [*((cell * width, style) for cell, width, style in cells), figures]


def _jobs(queue: Queue, limit: int) -> list[str]:
    totals = add_amounts(*(job.holds for job in queue.jobs))

    def share(job: JobInQueue) -> Fraction:
        return max(amount / totals[name] for name, amount in job.holds.items())

    holding = sorted((job for job in queue.jobs if job.holds), key=share, reverse=True)
    waiting = [job for job in queue.jobs if not job.holds]
    rows = [_row(job) for job in (*holding[:limit], *waiting[:limit])]
    lines = table(["JOB", "PRIORITY", "HOLDS", "EXTRAS", "WAITS FOR"], rows).split("\n") if rows else []
    left_out = {"holding": holding[limit:], "waiting": waiting[limit:]}
    more = [counted(len(jobs), f"{what} job") for what, jobs in left_out.items() if jobs]
    return [*lines, f"Left out by --limit: {' and '.join(more)}."] if more else lines


def _row(job: JobInQueue) -> Sequence[object]:
    return (
        job.title,
        job.priority,
        as_cell(job.holds) or "-",
        job.extras or "-",
        as_cell(job.waits_for) or "-",
    )
