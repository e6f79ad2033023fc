"""Writes the tables of docs/reference.md that come from the code's own docstrings."""

import ast
import inspect
import re
from collections.abc import Iterable, Iterator
from enum import StrEnum
from itertools import pairwise
from pathlib import Path
from textwrap import dedent
from types import ModuleType

from usher_cli.commands.wait.command import wait
from usher_cli.main import COMMANDS
from usher_core.model import names
from usher_core.model.settings import Settings

PAGE = Path(__file__).with_name("reference.md")

_PUBLIC_MARKS = ("STATE_LABEL", "MESSAGE_ANNOTATION", "REASONS_ANNOTATION", "REQUESTS_ANNOTATION")


def reference() -> str:
    """Return the page, with a new table after each comment that names one."""
    described = dict(_docstrings(names))
    tables = {
        "commands": _table(["Command", "Does"], ((f"usher {name}", does) for name, does in COMMANDS.items())),
        "exit codes": _table(["Code", "Meaning"], _exit_codes()),
        "marks": _table(["Key", "Value"], ((getattr(names, key), described[key]) for key in _PUBLIC_MARKS)),
        "states": _table(["State", "Meaning"], _members(names.State)),
        "reasons": _table(["Reason", "Meaning"], _members(names.Reason)),
        "settings": _table(["Variable", "Default", "Meaning"], _settings()),
    }
    marked = re.compile(r"(<!-- `make generate` writes the (.*) -->\n)(?:\|.*\n)*")
    return marked.sub(lambda found: found[1] + tables[found[2]], PAGE.read_text())


def _table(headings: list[str], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [headings, ["---"] * len(headings), *([f"`{name}`", *rest] for name, *rest in rows)]
    return "".join(f"| {' | '.join(' '.join(cell.split()) for cell in line)} |\n" for line in lines)


def _docstrings(owner: type | ModuleType) -> Iterator[tuple[str, str]]:
    """Yield each name that a class or a module assigns, with the string that follows the assignment."""
    body = ast.parse(dedent(inspect.getsource(owner))).body
    for pair in pairwise(body[0].body if isinstance(body[0], ast.ClassDef) else body):
        match pair:
            case (
                ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(ast.Name(name)),
                ast.Expr(ast.Constant(str(text))),
            ):
                yield name, text


def _members(enum: type[StrEnum]) -> Iterator[tuple[str, str]]:
    described = dict(_docstrings(enum))
    return ((member.value, described[member.name]) for member in enum)


def _settings() -> Iterator[tuple[str, str, str]]:
    described = dict(_docstrings(Settings))
    for name, field in Settings.model_fields.items():
        default = "" if field.default == frozenset() else f"`{str(field.default).lower()}`"
        yield f"USHER_{name.upper()}", default, described[name]


def _exit_codes() -> list[tuple[str, ...]]:
    return re.findall(r"^ +(\d)  (.*(?:\n {5,}\D.*)*)", inspect.cleandoc(wait.help or ""), re.MULTILINE)


if __name__ == "__main__":
    PAGE.write_text(reference())
