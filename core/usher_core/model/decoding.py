"""Decodes JSON into values that are safe to work on, whatever the API server has stored.

The API server stores 10,000 levels of nesting, which overflow Python's stack, and half a million empty lists,
which take forty times their size in memory. Such parts are left out, so that the rest of the object can still
be used.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

MAX_DEPTH = 100
MAX_COLLECTIONS = 50_000
"""The most maps and lists that are kept in one section of an object, such as its spec."""

_SECTION_DEPTH = 2
# A string that never ends counts as one, or each quote in it would be scanned from again.
_UP_TO_A_BRACKET = re.compile(rb'(?:[^"\[\]{}]++|"(?:[^"\\]++|\\.)*+"?)*+(?:([\[{])|([\]}])|\Z)', re.DOTALL)
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


class Omitted(str):
    """A placeholder for an omitted map or list. It changes when that does, and is never written back."""

    __slots__ = ()

    @classmethod
    def of(cls, text: bytes) -> "Omitted":
        return cls(f"<omitted {hashlib.sha256(text).hexdigest()[:20]}>")


def decode(text: bytes, *, wrapped: int = 0) -> Any:
    """Return the JSON's value, with an `Omitted` for each part that is too deep or too large.

    `wrapped` is the number of levels around each object, so that an object reads the same alone and in a
    list.
    """
    if is_modest(text, wrapped=wrapped):
        return json.loads(text)
    spans = _excess(text, wrapped)
    omitted = (Omitted.of(text[start:end]) for start, end in spans)
    # JSON has no NaN, which leaves it free to mark the omitted spans.
    return json.loads(_replaced(text, iter(spans), b"NaN"), parse_constant=lambda _: next(omitted, None))


def is_modest(text: bytes, *, wrapped: int = 0) -> bool:
    """Return whether the JSON is surely within the limits. Every answer passes here, so loops stay in C."""
    structure = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_STEPS, _NOT_STRUCTURE)
    steps = b"".join(structure.replace(b'""', b"").split(b'"')[::2])
    if len(steps) > 2 * MAX_COLLECTIONS:
        return False
    return max(accumulate(memoryview(steps).cast("b")), default=0) <= MAX_DEPTH + wrapped


def down_to(text: bytes, levels: int) -> bytes:
    """Return the JSON with null for each map and list below `levels`. Never write the result back."""

    def deeper() -> Iterator[tuple[int, int]]:
        start = 0
        for opens, depth, offset in _brackets(text):
            if depth == levels + 1 and opens:
                start = offset
            elif depth == levels + 1:
                yield start, offset + 1

    return _replaced(text, deeper(), b"null")


def levels(value: Any) -> Iterator[list[Any]]:
    """Yield the value, then its members, then theirs, a level at a time and without recursion."""
    level = [value]
    while level:
        yield level
        collections = (each for each in level if isinstance(each, dict | list | tuple))
        level = [
            member for each in collections for member in (each.values() if isinstance(each, dict) else each)
        ]


def is_whole(value: Any) -> bool:
    return not any(isinstance(each, Omitted) for level in levels(value) for each in level)


class _Member(NamedTuple):
    collections: int
    start: int
    end: int


@dataclass(slots=True)
class _Collection:
    start: int
    collections: int = 1
    """The number of maps and lists that are kept in this one, counting itself."""
    members: list[_Member] = field(default_factory=list)


def _excess(text: bytes, wrapped: int) -> list[tuple[int, int]]:
    """Return the spans to omit, in order: what is too deep, and the largest members of what is too big."""
    spans: list[tuple[int, int]] = []
    path: list[_Collection] = []
    for opens, level, offset in _brackets(text):
        depth = level - wrapped
        if not 0 < depth <= MAX_DEPTH + 1:
            continue
        if opens:
            path.append(_Collection(offset))
            continue
        closed = path.pop()
        if depth > MAX_DEPTH or (closed.collections > MAX_COLLECTIONS and not _trim(closed, depth, spans)):
            while spans and spans[-1][0] > closed.start:
                spans.pop()
            spans.append((closed.start, offset + 1))
            closed.collections = 1
        if path:
            path[-1].collections += closed.collections
            if closed.collections > 1:
                path[-1].members.append(_Member(closed.collections, closed.start, offset + 1))
    return _outer(sorted(spans))


def _trim(collection: _Collection, depth: int, spans: list[tuple[int, int]]) -> bool:
    """Add a collection's largest members to `spans`, and return whether the rest can stay.

    A section such as the spec always stays, since the suspend field is in it.
    """
    for member in sorted(collection.members, reverse=True) if depth >= _SECTION_DEPTH else ():
        if collection.collections <= MAX_COLLECTIONS:
            break
        spans.append((member.start, member.end))
        collection.collections -= member.collections - 1
    return collection.collections <= MAX_COLLECTIONS or depth <= _SECTION_DEPTH


def _outer(spans: list[tuple[int, int]]) -> list[tuple[int, int]]:
    kept: list[tuple[int, int]] = []
    for span in spans:
        if not kept or span[0] >= kept[-1][1]:
            kept.append(span)
    return kept


def _brackets(text: bytes) -> Iterator[tuple[bool, int, int]]:
    """Yield, for each bracket, whether it opens, the depth of its map or list, and its offset."""
    depth = 0
    for match in _UP_TO_A_BRACKET.finditer(text):
        if match.lastindex == 1:
            depth += 1
            yield True, depth, match.end() - 1
        elif match.lastindex == 2 and depth:
            yield False, depth, match.end() - 1
            depth -= 1


def _replaced(text: bytes, spans: Iterator[tuple[int, int]], filler: bytes) -> bytes:
    result, position = bytearray(), 0
    for start, end in spans:
        result += text[position:start] + filler
        position = end
    return bytes(result + text[position:])
