"""Reads YAML and JSON as kubectl does: `10:30` and dates are text, `y` is true, and `1e3` is a number."""

import io
import itertools
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import yaml
from yaml._yaml import CParser
from yaml.composer import Composer, ComposerError
from yaml.resolver import BaseResolver

from usher_core.model import yaml_scalars
from usher_core.model.text import clean

MAX_ALIASED_VALUES = 200_000
"""How many values the aliases of one file may expand to."""

Location: TypeAlias = tuple[str | int, ...]

_TAG = "tag:yaml.org,2002:"
NULL = _TAG + "null"
_MERGE = _TAG + "merge"
# Usher's own tag for a scalar without quotes or a tag, whose type depends on who reads it.
_PLAIN = "!plain"
_TAGGED_TYPES = {_TAG + "bool": (bool,), _TAG + "int": (int,), _TAG + "float": (int, float)}
_LIBYAML_TOO_DEEP = "exceeded maximum nesting depth"
_SUFFIXES = (".json", ".yaml", ".yml")
_PASTED = {
    r"^ *```": "Remove the ``` lines of Markdown.",
    r"(^ *|:)\xa0": "Replace the no-break space, here or on the line above, with a plain one.",
    r"^[ \t]*//": "Remove the // comment.",
}
_DOCUMENT_START = re.compile(r"^(?:%.*\n){0,8}---(?![^ \t\n])", re.MULTILINE)
_JSON_START = re.compile(r"(?:---)?[ \t\n]*(?=\{)")
_JSON_ESCAPE = re.compile(r"(\\ud[89ab]..\\ud[c-f]..)|\\.", re.IGNORECASE)


class InvalidYaml(Exception):
    """A mistake in YAML, with its remedy. The message never quotes a value, which could be a secret."""

    def __init__(self, text: str, line: int | None = None) -> None:
        super().__init__(text)
        self.line = line

    def message(self, file: object) -> str:
        return f"{file}, line {self.line}: {self}" if self.line else f"{file} {self}"


class DuplicateKey(InvalidYaml):
    pass


@dataclass(frozen=True)
class Part:
    """The text of one document. Each is parsed alone, so that a mistake in it spares the others."""

    text: str
    lines_before: int
    aliased: Iterator[int]
    """The counter of values reached through aliases, which all parts of a file share."""

    def in_file(self, fault: InvalidYaml) -> InvalidYaml:
        return type(fault)(str(fault), fault.line and fault.line + self.lines_before)


def files_in(folder: Path) -> list[Path]:
    """Return a folder's YAML and JSON files, sorted.

    Hidden files, which editors and a mounted ConfigMap leave, are skipped. A broken link is reported later.
    """
    named = (f for f in folder.iterdir() if f.suffix.lower() in _SUFFIXES and not f.name.startswith("."))
    return sorted(file for file in named if file.is_file() or not file.exists())


def text_of(content: bytes) -> str:
    """Return the text with Unix line ends and no byte order marks, of which `cat` leaves one per file."""
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as fault:
        line = fault.object.count(b"\n", 0, fault.start) + 1
        raise InvalidYaml("this is not UTF-8. Save it as UTF-8 text.", line) from None
    return io.StringIO(text, newline=None).read().replace("\n\ufeff", "\n")


def parts(content: bytes | str) -> Iterator[Part]:
    """Yield each document's text, cut where kubectl cuts: at `---`, and between consecutive JSON objects."""
    text = content if isinstance(content, str) else text_of(content)
    cuts = [0, *(match.start() for match in _DOCUMENT_START.finditer(text)), len(text)]
    lines, aliased = 0, itertools.count(1)
    for start, end in itertools.pairwise(cuts):
        for piece in _json_objects_and_rest(text[start:end]):
            if piece.rstrip() not in ("", "---"):
                yield Part(piece, lines, aliased)
            lines += piece.count("\n")


def _json_objects_and_rest(text: str) -> Iterator[str]:
    position, decoder = 0, json.JSONDecoder()
    while start := _JSON_START.match(text, position):
        try:
            _, end = decoder.raw_decode(text, start.end())
        except (ValueError, RecursionError):
            break
        # libyaml refuses a tab outside the braces, and the two escapes in which JSON writes an emoji.
        piece = text[position:end].replace("\t", " ")
        yield _JSON_ESCAPE.sub(lambda match: json.loads(f'"{match[1]}"') if match[1] else match[0], piece)
        position = end
    yield text[position:]


def load_all(content: bytes | str) -> list[Any]:
    """Return the documents that are not empty."""
    return [value for _, value in _values(content)]


def load(content: bytes | str, reader: "type[Loader] | None" = None) -> Any:
    """Return the only document, or None if it is empty."""
    found = list(itertools.islice(_values(content, reader), 2))
    if found[1:]:
        raise InvalidYaml("a second document starts here. Keep one.", found[1][0])
    return found[0][1] if found else None


def _values(content: bytes | str, reader: "type[Loader] | None" = None) -> Iterator[tuple[int, Any]]:
    for part in parts(content):
        with loading(part, reader) as loader:
            for node in loader.documents():
                yield part.lines_before + line_of(node), loader.value(node, {})


@contextmanager
def loading(part: Part, reader: "type[Loader] | None" = None) -> Iterator["Loader"]:
    """Yield a loader for walking the nodes, and turn the parser's errors in the block into InvalidYaml."""
    data = part.text.encode(errors="surrogatepass")
    too_deep = InvalidYaml("nests too deeply. Flatten it, or give it as JSON.")
    try:
        yield (reader or Loader)(data, part.aliased)
    except InvalidYaml as fault:
        raise part.in_file(fault) from None
    except yaml.MarkedYAMLError as fault:
        if fault.problem == _LIBYAML_TOO_DEEP:
            raise too_deep from None
        # The whole message would quote the line. libyaml's `problem` is a fixed phrase.
        cause = "an alias or anchor is amiss" if isinstance(fault, ComposerError) else fault.problem
        line = fault.problem_mark.line + 1 if fault.problem_mark else 1
        remedy = _remedy(part.text, line)
        raise part.in_file(InvalidYaml(f"not YAML or JSON: {cause}. {remedy}", line)) from None
    except yaml.reader.ReaderError as fault:
        line = data.count(b"\n", 0, fault.position) + 1
        raise part.in_file(InvalidYaml(f"{fault.reason}. Save it as UTF-8 text.", line)) from None
    except RecursionError:
        raise too_deep from None


def _remedy(text: str, line: int) -> str:
    """Return a syntax error's remedy from its line and the one before, as the parser may notice it late."""
    near = "\n".join(text.split("\n", line)[max(line - 2, 0) : line])
    found = (remedy for pattern, remedy in _PASTED.items() if re.search(pattern, near, re.MULTILINE))
    return next(
        found, "Indent with spaces, close quotes and brackets, and quote values with *, { or a colon."
    )


def line_of(node: yaml.Node) -> int:
    return int(node.start_mark.line) + 1


class Loader(Composer, CParser, BaseResolver):
    """A loader that parses with libyaml, and builds the tree in Python so that deep nesting is no crash."""

    def __init__(self, content: bytes, aliased: Iterator[int]) -> None:
        CParser.__init__(self, content)
        Composer.__init__(self)
        BaseResolver.__init__(self)
        self._seen: set[yaml.Node] = set()
        self._aliased = aliased

    def resolve(self, kind: type[yaml.Node], value: str, implicit: tuple[bool, bool]) -> str:
        """Return the tag of a node that was written without one. The composer calls this."""
        if kind is not yaml.ScalarNode or not implicit[0]:
            return _TAG + "str"
        return NULL if value in yaml_scalars.NULLS else _MERGE if value == "<<" else _PLAIN

    def documents(self) -> Iterator[yaml.Node]:
        while self.check_node() and (node := self.get_node()):
            if node.tag != NULL:
                self._seen.clear()
                yield node

    def value(self, node: yaml.Node, unquoted: dict[Location, str], at: Location = ()) -> Any:
        """Return a node's value, and add to `unquoted` each number and boolean as it was typed."""
        if isinstance(node, yaml.MappingNode):
            return {key: self.value(child, unquoted, (*at, key)) for key, child in self.fields(node).items()}
        self._visit(node)
        if isinstance(node, yaml.SequenceNode):
            return [self.value(child, unquoted, (*at, index)) for index, child in enumerate(node.value)]
        value = self.scalar(node)
        if isinstance(value, bool | int | float):
            unquoted[at] = node.value
        # kubectl sends 2.0 as 2, so it is valid where an integer is wanted.
        return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 else value

    def scalar(self, node: yaml.Node) -> yaml_scalars.Scalar | None:
        if node.tag != _PLAIN and node.tag not in _TAGGED_TYPES:
            return None if node.tag == NULL else str(node.value)
        value = yaml_scalars.as_kubectl_reads(node.value)
        if node.tag != _PLAIN and type(value) not in _TAGGED_TYPES[node.tag]:
            raise InvalidYaml("this value is not of the type that its tag names. Quote it.", line_of(node))
        return value

    def key(self, node: yaml.Node) -> str:
        if (value := self.scalar(node)) is None:
            raise InvalidYaml("a key is null. Quote it.", line_of(node))
        return yaml_scalars.as_kubectl_key(value)

    def fields(self, node: yaml.MappingNode) -> dict[str, yaml.Node]:
        """Return a mapping's entries. Its own keys beat merged ones, and of those the earlier wins."""
        self._visit(node)
        own: dict[str, yaml.Node] = {}
        merged: dict[str, yaml.Node] = {}
        for key, value in node.value:
            self._visit(key)
            if not isinstance(key, yaml.ScalarNode):
                raise InvalidYaml("a key is not text. If this is a template, render it first.", line_of(key))
            if key.tag == _MERGE:
                merged = self._merged(value) | merged
            elif (name := self.key(key)) in own:
                twice = f"the key {clean(name, 80)!r} is given twice, which is ambiguous"
                raise DuplicateKey(f"{twice}. Keep one, or add the `---` between two objects.", line_of(key))
            else:
                own[name] = value
        return merged | own

    def _merged(self, node: yaml.Node) -> dict[str, yaml.Node]:
        merged: dict[str, yaml.Node] = {}
        for source in node.value if isinstance(node, yaml.SequenceNode) else [node]:
            if not isinstance(source, yaml.MappingNode):
                raise InvalidYaml("`<<` merges only mappings. Give it the alias of one.", line_of(source))
            merged = self.fields(source) | merged
        return merged

    def _visit(self, node: yaml.Node) -> None:
        if node in self._seen and next(self._aliased) > MAX_ALIASED_VALUES:
            too_many = f"aliases expand to over {MAX_ALIASED_VALUES:,} values. Use fewer."
            raise InvalidYaml(too_many, line_of(node))
        self._seen.add(node)


class SparkLoader(Loader):
    """Reads every scalar as the text that Spark makes of it in a text field of a pod template."""

    def scalar(self, node: yaml.Node) -> str | None:
        if node.tag == NULL:
            # Spark has fewer spellings of null than kubectl.
            return str(node.value) if node.value in ("Null", "NULL") else None
        return yaml_scalars.as_spark_reads(node.value) if node.tag == _PLAIN else str(node.value)
