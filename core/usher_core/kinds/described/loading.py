"""Reads descriptions from files, and reports each mistake with its file, field and cause."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from usher_core.kinds.described.adapter import DescribedKind
from usher_core.kinds.described.description import Description
from usher_core.model.kind import Kind
from usher_core.model.settings import InvalidSettings
from usher_core.model.text import clean
from usher_core.model.yaml_loader import InvalidYaml, files_in, load_all, text_of

MAX_BYTES = 256 * 1024


class InvalidDescription(InvalidSettings):
    pass


@dataclass(frozen=True)
class DescriptionFile:
    name: str
    text: str
    """The file's text as it was written, comments included."""
    kind: DescribedKind


class _TagScanner(yaml.SafeLoader):
    def scan_tag(self) -> NoReturn:
        raise InvalidYaml("a value that starts with ! needs quotes.", self.get_mark().line + 1)


def load_folder(folder: Path, built_in: Sequence[Kind]) -> list[DescribedKind]:
    return [file.kind for file in load_files(folder, built_in)]


def load_files(folder: Path, built_in: Sequence[Kind]) -> list[DescriptionFile]:
    if not folder.is_dir():
        raise InvalidDescription(
            f"USHER_KINDS_DIR: {folder} is not a folder. Name one with kind descriptions."
        )
    try:
        paths = files_in(folder)
    except OSError as fault:
        raise InvalidDescription(f"USHER_KINDS_DIR: cannot read {folder}: {fault.strerror}.") from None
    files: list[DescriptionFile] = []
    for file in map(_read, paths):
        refuse_second(file, files, built_in)
        files.append(file)
    return files


def load(file: Path) -> DescribedKind:
    return _read(file).kind


def parse(name: str, text: str) -> DescriptionFile:
    if len(text.encode()) > MAX_BYTES:
        raise _too_large(name)
    try:
        _refuse_tags(text)
        documents = load_all(text)
        if len(documents) != 1 or not isinstance(documents[0], dict):
            raise InvalidDescription(f"{name} must hold one description, as keys and values.")
        return DescriptionFile(name, text, DescribedKind(Description.model_validate(documents[0])))
    except InvalidYaml as fault:
        raise InvalidDescription(fault.message(name)) from None
    except ValidationError as invalid:
        mistakes = (f"{name}: {_mistake(error)}" for error in invalid.errors() if not _is_consequence(error))
        raise InvalidDescription("\n".join(mistakes)) from None


def refuse_second(file: DescriptionFile, others: Iterable[DescriptionFile], built_in: Iterable[Kind]) -> None:
    """Raise InvalidDescription if the file's resource is built in or already described."""
    taken = {kind.resource.qualified_name: "Usher itself" for kind in built_in}
    taken |= {other.kind.resource.qualified_name: other.name for other in others}
    if (name := file.kind.resource.qualified_name) in taken:
        raise InvalidDescription(
            f"{file.name}: resource: {taken[name]} describes {name} too. Leave this one out."
        )


def _read(file: Path) -> DescriptionFile:
    try:
        if file.stat().st_size > MAX_BYTES:
            raise _too_large(file)
        return parse(str(file), text_of(file.read_bytes()))
    except OSError as fault:
        raise InvalidDescription(f"Cannot read {file}: {fault.strerror}.") from None
    except InvalidYaml as fault:
        raise InvalidDescription(fault.message(file)) from None


def _too_large(file: object) -> InvalidDescription:
    return InvalidDescription(f"{file} is larger than {MAX_BYTES // 1024} KiB. Is it a description?")


def _refuse_tags(text: str) -> None:
    """Refuse a value that starts with `!`, since YAML would read `! has(x)` as a tag and `has(x)`."""
    # Any other fault is the loader's to report. This scanner would stop at a tab that the loader allows.
    with suppress(yaml.YAMLError, ValueError):
        list(yaml.scan(text.replace("\t", " "), _TagScanner))


def _is_consequence(error: ErrorDetails) -> bool:
    """Return whether pydantic calls a list too short only because it does not count the invalid items."""
    return error["type"] == "too_short" and len(error["input"]) >= error["ctx"]["min_length"]


def _mistake(error: ErrorDetails) -> str:
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in error["loc"])
    causes = {
        "extra_forbidden": "no such field; check its spelling and indentation",
        "missing": "is required",
    }
    cause = causes.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    return clean(": ".join(filter(None, (field.removeprefix("."), cause))))
