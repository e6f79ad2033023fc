"""Formats and prints the commands' output: data for programs, and tables and colour for people.

Text from a cluster or a file is escaped, so that it cannot drive the terminal. Only `say` and `note` print.
The rest return text for `click.echo`, which drops colour when its stream is not a terminal.
"""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import click
import yaml

from usher_core.model.text import clean, printable
from usher_core.model.yaml_scalars import as_kubectl_reads

CLEAR_LINE = "\r\x1b[K"

Row = Mapping[str, str | int]
"""One row of a table, by the name of each column."""

output_option = click.option(
    "-o", "--output", type=click.Choice(["json", "yaml"]), help="Print data for programs, in this format."
)


def say(line: str = "") -> None:
    click.echo(printable(line))


def note(line: str) -> None:
    # A terminal may be showing progress on this line.
    click.echo((CLEAR_LINE if sys.stderr.isatty() else "") + printable(line), err=True)


def dump(value: Any, format: str) -> str:
    """Return the value as JSON or YAML, with control characters escaped and no final newline."""
    text = json.dumps(value, indent=2)
    if format == "json":
        return text
    # Going through JSON turns tuples and enums into plain values, and keeps anchors out of the YAML.
    return yaml.dump(json.loads(text), Dumper=_Quoting, sort_keys=False).rstrip("\n")


class _Quoting(yaml.SafeDumper):
    """A dumper that quotes the strings which kubectl would not read as strings if bare, such as `y`."""

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        is_misread = tag.endswith(":str") and not isinstance(as_kubectl_reads(value), str)
        return super().represent_scalar(tag, value, "'" if is_misread else style)


class _Dumper(_Quoting):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def documents(manifests: Iterable[Any]) -> str:
    """Return the manifests as YAML for `kubectl apply`, with a final newline."""
    return yaml.dump_all(manifests, Dumper=_Dumper, sort_keys=False, width=110)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table laid out as kubectl does it, with no final newline."""
    cells = [[clean(str(cell)) for cell in row] for row in (headers, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def first_few(names: Iterable[str], most: int = 5) -> str:
    ordered = sorted(names)
    return ", ".join(ordered[:most]) + (f" and {len(ordered) - most} more" if ordered[most:] else "")


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def good(text: str) -> str:
    return _styled(text, fg="green")


def warning(text: str) -> str:
    return _styled(text, fg="yellow")


def bad(text: str) -> str:
    return _styled(text, fg="red")


def bold(text: str) -> str:
    return _styled(text, bold=True)


def _styled(text: str, **style: Any) -> str:
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return clean(text) if plain else click.style(clean(text), **style)
