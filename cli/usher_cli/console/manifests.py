"""Reads manifests from files, folders and standard input, as kubectl reads them."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import click
import yaml

from usher_core.model.decoding import MAX_DEPTH, down_to, is_modest
from usher_core.model.manifest import Manifest
from usher_core.model.text import clean
from usher_core.model.yaml_loader import (
    NULL,
    InvalidYaml,
    Loader,
    Location,
    Part,
    files_in,
    line_of,
    loading,
    parts,
    text_of,
)

MAX_BYTES = 32 * 2**20

_LIST_LEVELS = 10

files_option = click.option(
    "-f",
    "--filename",
    "files",
    multiple=True,
    required=True,
    type=click.Path(allow_dash=True),
    help="A YAML or JSON file, a folder of them, or - for standard input. May be repeated.",
)


class UnreadableManifest(click.ClickException):
    """An input error, with its location, cause and remedy. It quotes no value, which could be a secret."""


@dataclass(frozen=True)
class Document:
    manifest: Manifest
    origin: str
    """Where the manifest was read, such as `jobs.yaml, document 2`."""
    unquoted: Mapping[Location, str] = field(default_factory=dict)
    """Each number and boolean as it was typed, since `1.10` and `010` do not survive parsing."""


@dataclass(frozen=True)
class Fault:
    """A file or an object that could not be read."""

    message: str
    """The location, the cause and the remedy. It never quotes a value, which could be a secret."""
    api_version: str = ""
    kind: str = ""
    """The type of the faulty object. `api_version` and `kind` are both empty if it is unknown."""


@dataclass(frozen=True)
class Input:
    documents: list[Document]
    faults: list[Fault]


@dataclass(frozen=True)
class File:
    name: str
    text: str


def read_input(paths: Sequence[str]) -> Input:
    """Return every readable object in order, and the faults. Lists are unpacked, empty documents skipped."""
    found: list[Document | Fault] = []
    for file in read_files(paths):
        found += [file] if isinstance(file, Fault) else _contents(file)
    return Input(
        [each for each in found if isinstance(each, Document)],
        list(dict.fromkeys(each for each in found if isinstance(each, Fault))),
    )


def read_manifests(paths: Sequence[str]) -> list[Document]:
    """Return every object, or raise the first fault, for a command that needs all of its input."""
    found = read_input(paths)
    if found.faults:
        raise UnreadableManifest(found.faults[0].message)
    return found.documents


def read_files(paths: Sequence[str]) -> Iterator[File | Fault]:
    """Yield the text of each file, of the files in each folder, and of standard input for `-`."""
    for path in paths:
        try:
            files = list(map(str, files_in(Path(path)))) if path != "-" and Path(path).is_dir() else [path]
        except OSError as fault:
            yield _unreadable(clean(path), fault)
            continue
        if not files:
            yield Fault(f"{clean(path)} has no .yaml, .yml or .json file. Name one that has.")
        yield from map(_read, files)


def _read(path: str) -> File | Fault:
    name = "standard input" if path == "-" else clean(path)
    try:
        with click.open_file(path, "rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            return Fault(f"{name} is larger than {MAX_BYTES // 2**20} MiB. Split it.")
        return File(name, text_of(content))
    except OSError as fault:
        return _unreadable(name, fault)
    except InvalidYaml as fault:
        return Fault(fault.message(name))


def _unreadable(name: str, fault: OSError) -> Fault:
    return Fault(f"Cannot read {name}: {fault.strerror}. Check the path.")


def _contents(file: File) -> Iterator[Document | Fault]:
    content = file.text.encode()
    if content.lstrip().startswith(b"{") and not is_modest(content):
        # Cut off deep nesting. The rules can still refuse such a job, and a List's other items are read.
        content = down_to(content, MAX_DEPTH + _LIST_LEVELS)
    numbers = itertools.count(1)
    for part in parts(content.decode()):
        try:
            with loading(part) as loader:
                for node in loader.documents():
                    yield from _objects(loader, node, f"{file.name}, document {next(numbers)}", file, part)
        except InvalidYaml as fault:
            next(numbers)
            yield Fault(fault.message(file.name))


def _objects(
    loader: Loader, node: yaml.Node, origin: str, file: File, part: Part
) -> Iterator[Document | Fault]:
    try:
        if (items := _items(loader, node)) is None:
            unquoted: dict[Location, str] = {}
            yield Document(loader.value(node, unquoted), origin, unquoted)
    except InvalidYaml as fault:
        yield Fault(part.in_file(fault).message(file.name), *_type_of(node))
        return
    for number, item in enumerate(items or (), 1):
        yield from _objects(loader, item, f"{origin}, item {number}", file, part)


def _items(loader: Loader, node: yaml.Node) -> list[yaml.Node] | None:
    """Return the items of a List, or None for any other object."""
    if not isinstance(node, yaml.MappingNode):
        remedy = "Separate objects with `---`, or make them the items of a `kind: List`."
        raise InvalidYaml(f"this is not a Kubernetes object. {remedy}", line_of(node))
    if not _text(node, "kind").endswith("List") or not (items := loader.fields(node).get("items")):
        return None
    if not isinstance(items, yaml.SequenceNode) and items.tag != NULL:
        raise InvalidYaml("`items` is not a list. Start each object with a dash.", line_of(items))
    return list(items.value) if isinstance(items, yaml.SequenceNode) else []


def _type_of(node: yaml.Node) -> tuple[str, str]:
    api_version, kind = _text(node, "apiVersion"), _text(node, "kind")
    # A List's own type says nothing about its items.
    return (api_version, kind) if api_version and kind and not kind.endswith("List") else ("", "")


def _text(node: yaml.Node, key: str) -> str:
    """Return the key's text, or "" if it has two values, as when a `---` between objects is missing."""
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    values = {v.value if isinstance(v, yaml.ScalarNode) else "" for k, v in pairs if k.value == key}
    return str(values.pop()) if len(values) == 1 else ""
