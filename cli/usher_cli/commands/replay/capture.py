"""Reads a capture: JSON Lines, with one structured CloudEvent on each."""

import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, BinaryIO, Literal

import click
from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter, ValidationError

from usher_core.model import names
from usher_core.model.decoding import MAX_DEPTH, down_to, is_modest
from usher_core.model.manifest import Manifest, dig
from usher_core.model.resources import WORKLOADS, Resource
from usher_core.model.text import printable
from usher_core.model.view import Metadata
from usher_core.model.yaml_loader import InvalidYaml, text_of
from usher_functions.standalone.events import REFERENCE_PREFIX, RESOURCE_PREFIX, Event

MAX_MEBIBYTES = 128
MAX_EVENTS = 100_000

# An event is one line, or the lines over which `jq` spreads it unless it is given -c.
_EVENT = re.compile(r"^\{\n(?:[ \t].*\n)++\}.*|.+", re.MULTILINE)
_Text = Annotated[str, Field(min_length=1)]
_ATTRIBUTES = TypeAdapter(
    dict[
        Annotated[str, StringConstraints(pattern=r"^[a-z0-9]{1,64}$")],
        Annotated[str, Field(max_length=2000)] | int | bool | None,
    ]
)


class InvalidCapture(click.ClickException):
    def __init__(self, message: str) -> None:
        super().__init__(printable(message))


class _Envelope(BaseModel):
    specversion: Literal["1.0"]
    id: _Text
    source: _Text
    type: _Text


class _StoredMetadata(Metadata):
    model_config = ConfigDict(populate_by_name=False)

    name: _Text
    uid: _Text


class _Condition(BaseModel):
    type: str
    status: str


class _Status(BaseModel):
    conditions: list[_Condition] = []
    admission: dict[str, Any] | None = None


class _Typed(BaseModel):
    apiVersion: _Text
    kind: _Text


class _Stored(_Typed):
    metadata: _StoredMetadata
    spec: dict[str, Any] = {}
    status: _Status = _Status()


class _ResourceEvent(_Envelope):
    data: _Stored


class _ReferenceEvent(_Envelope):
    data: _Typed


@dataclass(frozen=True)
class Captured:
    line: int
    event: Event

    @property
    def verb(self) -> str:
        return str(self.event["type"]).rpartition(".")[2]

    @property
    def manifest(self) -> Manifest | None:
        """The whole object that the event is about, or None unless the event is in Resource mode."""
        return self.event["data"] if self.event["type"].startswith(RESOURCE_PREFIX) else None


def read_capture(file: BinaryIO, name: str) -> list[Captured]:
    """Parse and check every event, so that a bad line is found before the sandbox is started."""
    too_large = InvalidCapture(
        f"{name} holds more than {MAX_MEBIBYTES} MiB or {MAX_EVENTS:,} events. "
        "Replay its start (`head`), or the lines about one namespace (`grep`)."
    )
    content = file.read(MAX_MEBIBYTES * 2**20 + 1)
    if len(content) > MAX_MEBIBYTES * 2**20:
        raise too_large
    try:
        lines = list(itertools.islice(_events(text_of(content)), MAX_EVENTS + 1))
    except InvalidYaml as fault:
        raise InvalidCapture(fault.message(name)) from None
    if len(lines) > MAX_EVENTS:
        raise too_large
    if not lines:
        raise InvalidCapture(f"{name} holds no events. Make a capture with `usher record`.")
    return [Captured(number, _parse(line, name, number)) for number, line in lines]


def _events(text: str) -> Iterator[tuple[int, str]]:
    """Yield the number of each event's first line, and the event's text."""
    number, position = 1, 0
    for match in _EVENT.finditer(text):
        number, position = number + text.count("\n", position, match.start()), match.start()
        if match[0].strip():
            yield number, match[0]


def _parse(line: str, name: str, number: int) -> Event:
    where = f"{name}, line {number}"
    remedy = "Each line must be one whole CloudEvent, as `usher record` writes it; mend or remove this one."
    if line.startswith("["):
        remedy = "If this is an array of events, unpack it with `jq -c '.[]'`."
    try:
        text = line.encode(errors="surrogatepass")
        # A job that is nested too deeply is cut just past the limit, so that Usher refuses it here too.
        event = json.loads(text if is_modest(text) else down_to(text, MAX_DEPTH + 2))
        if not isinstance(event, dict):
            raise InvalidCapture(f"{where}: this is not a JSON object. {remedy}")
        _model(event).model_validate(event)
        _ATTRIBUTES.validate_python({k: v for k, v in event.items() if k not in ("data", "data_base64")})
    except ValidationError as invalid:
        error = invalid.errors()[0]
        path = ".".join(map(str, error["loc"]))[:100]
        raise InvalidCapture(f"{where}: {path}: {error['msg']}. {remedy}") from None
    except json.JSONDecodeError as fault:
        where, cause = f"{name}, line {number + fault.lineno - 1}", f"{fault.msg}: column {fault.colno}"
        raise InvalidCapture(f"{where}: this is not JSON ({cause}). {remedy}") from None
    except (ValueError, RecursionError) as fault:
        raise InvalidCapture(f"{where}: this is not JSON ({fault}). {remedy}") from None
    return event


def _model(event: Event) -> type[_Envelope]:
    event_type = str(event.get("type"))
    if event_type.startswith(RESOURCE_PREFIX):
        return _ResourceEvent
    return _ReferenceEvent if event_type.startswith(REFERENCE_PREFIX) else _Envelope


def is_a(resource: Resource, manifest: Manifest) -> bool:
    return (manifest["apiVersion"], manifest["kind"]) == (resource.api_version, resource.kind)


def is_a_block(manifest: Manifest) -> bool:
    """Return whether this is a block, or the Workload of a single extra that an earlier release made."""
    return is_a(WORKLOADS, manifest) and bool(dig(manifest, "metadata", "labels", names.GUARANTEE_LABEL))


def owner_uids(manifest: Manifest) -> list[str]:
    return [reference["uid"] for reference in dig(manifest, "metadata", "ownerReferences") or ()]
