"""Adds up the jobs' usage by group, and prints it as a table or as CSV."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Sequence
from io import StringIO

from usher_cli.commands.usage.jobs import JobUsage
from usher_cli.console.output import table
from usher_core.model.manifest import Manifest
from usher_core.model.text import clean
from usher_core.rules.records.usage import Key, Part
from usher_core.rules.reporting.usage import in_units, unit_of

_COLUMNS = {
    "job": ("namespace", "kind", "name"),
    "namespace": ("namespace",),
    "queue": ("clusterQueue",),
    "label": ("label",),
}
GROUPINGS = tuple(_COLUMNS)
_FIGURES = (Part.GUARANTEED, Part.EXTRA, "total")


def rows(jobs: Iterable[JobUsage], by: str, label: str) -> list[Manifest]:
    """Return a row for each group, flavor and resource, with its resource-seconds."""
    sums = defaultdict[tuple[str, ...], dict[str, float]](lambda: defaultdict(float))
    for job in jobs:
        for key, amount in job.used.items():
            figures = sums[*_group(job, key, by, label), key.flavor, key.resource]
            figures[key.part] += amount
            figures["total"] += amount
    return [
        {
            **dict(zip(_text_columns(by), group, strict=True)),
            **{str(n): round(figures[n], 3) for n in _FIGURES},
        }
        for group, figures in sorted(sums.items())
    ]


def _group(job: JobUsage, key: Key, by: str, label: str) -> list[str]:
    values = {"namespace": job.namespace, "kind": job.kind, "name": job.name}
    values |= {"clusterQueue": key.cluster_queue, "label": job.labels.get(label, "")}
    return [values[column] for column in _COLUMNS[by]]


def _text_columns(by: str) -> tuple[str, ...]:
    return *_COLUMNS[by], "flavor", "resource"


def as_table(found: Sequence[Manifest], by: str) -> str:
    cells = (
        [
            *(row[column] or "-" for column in _text_columns(by)),
            *(in_units(row["resource"], row[figure]) for figure in _FIGURES),
            unit_of(row["resource"]),
        ]
        for row in found
    )
    return table([each.upper() for each in (*_text_columns(by), *_FIGURES, "unit")], cells)


def as_csv(found: Sequence[Manifest], by: str) -> str:
    text = StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow([*_text_columns(by), *_FIGURES])
    for row in found:
        writer.writerow([*(_as_text(row[each]) for each in _text_columns(by)), *map(row.get, _FIGURES)])
    return text.getvalue()


def _as_text(cell: str) -> str:
    """Put an apostrophe before what a spreadsheet could take for a formula, a number or a date."""
    cell = clean(cell)
    return cell if not cell or cell[0].isalpha() else f"'{cell}"
