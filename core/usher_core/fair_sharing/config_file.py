"""Edits one entry of Kueue's configuration file, and leaves every other byte as it is.

It splices text because ruamel.yaml's round trip drops the comments below a replaced block, which in
Kueue's shipped file are other settings. That also changes CRLF and list indents, and turns JSON into YAML.
"""

import re
from dataclasses import dataclass
from typing import Any, Self

import yaml

from usher_core.fair_sharing.block import as_json, as_yaml
from usher_core.fair_sharing.names import BLOCK
from usher_core.model.manifest import Manifest, with_value
from usher_core.model.yaml_loader import DuplicateKey, InvalidYaml, load

COMMENT = "# Usher writes this block from the FairSharingPolicy named cluster. Edit that instead."

_COMMENT_LINE = re.compile(rf"(?:^|(?<=\A\ufeff)) *{re.escape(COMMENT)}\r?\n", re.MULTILINE)
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_OPENERS = (yaml.BlockMappingStartToken, yaml.BlockSequenceStartToken)
_OPENERS_IN_FLOW = (yaml.FlowMappingStartToken, yaml.FlowSequenceStartToken)
_CLOSERS_IN_FLOW = (yaml.FlowMappingEndToken, yaml.FlowSequenceEndToken)


class NotEditable(Exception):
    """The file cannot be edited safely. The message never quotes it, as its readers may lack access."""


@dataclass(frozen=True)
class ConfigFile:
    text: str
    """The file's text without Usher's comment."""
    has_comment: bool
    settings: Manifest
    root: yaml.MappingNode

    @classmethod
    def parse(cls, written: str) -> Self:
        text = _COMMENT_LINE.sub("", written)
        settings = _load(text)
        if not isinstance(settings, dict) or settings.get("kind") != "Configuration":
            raise NotEditable("it is not a mapping of kind Configuration")
        try:
            # This second parse is only for positions, which the Python parser counts as the string does.
            root = yaml.compose(text, yaml.SafeLoader)
        except (yaml.YAMLError, RecursionError):
            raise NotEditable("it is not one valid YAML document") from None
        assert isinstance(root, yaml.MappingNode)
        file = cls(text, text != written, settings, root)
        if len(file._keys) != (BLOCK in settings):
            raise NotEditable(f"it has {BLOCK} through a merge key")
        return file

    @property
    def block(self) -> Any:
        return self.settings.get(BLOCK)

    @property
    def entry(self) -> str:
        """The block's key and value as they are written, or "" if the file has no block."""
        return self.text[slice(*self._span())] if self._keys else ""

    def with_block(self, block: Manifest) -> str:
        if self.root.flow_style:
            # Kueue reads a file that starts with a brace as JSON, which has no comments.
            return self._verified(self._spliced(f'"{BLOCK}": {as_json(block)}'), block)
        entry = self._line_break.join([COMMENT, *as_yaml(block).splitlines()])
        return self._verified(self._spliced(entry), block)

    def with_entry(self, entry: str) -> str:
        """Return the file's text with an earlier `entry` put back."""
        if not entry:
            return self._verified(self._without_entry(), None)
        alone = _load(f"{{{entry}}}" if self.root.flow_style else self._indent + entry + "\n")
        if not isinstance(alone, dict) or list(alone) != [BLOCK]:
            raise NotEditable(f"what was recorded of the earlier {BLOCK} does not fit into it")
        return self._verified(self._spliced(entry), alone[BLOCK])

    @property
    def _keys(self) -> list[yaml.Node]:
        return [key for key, _ in self.root.value if key.value == BLOCK]

    @property
    def _newline(self) -> str:
        return "\r\n" if "\r\n" in self.text else "\n"

    @property
    def _indent(self) -> str:
        return " " * int(self.root.value[0][0].start_mark.column)

    @property
    def _line_break(self) -> str:
        return self._newline + self._indent

    def _span(self) -> tuple[int, int]:
        """Return the offsets of the block's key and last token. A node's end would include later comments."""
        start = end = self._keys[0].start_mark.index
        depth = 0
        for token in yaml.scan(self.text, yaml.SafeLoader):
            if token.start_mark.index <= start:
                continue
            depth += isinstance(token, _OPENERS + _OPENERS_IN_FLOW)
            depth -= isinstance(token, (yaml.BlockEndToken, *_CLOSERS_IN_FLOW))
            if depth < 0 or (depth == 0 and isinstance(token, yaml.KeyToken | yaml.FlowEntryToken)):
                break
            if not isinstance(token, yaml.BlockEndToken):
                end = token.end_mark.index
        end = len(self.text[:end].rstrip())
        comment = None if self.root.flow_style else _REST_OF_LINE.match(self.text, end)
        return start, comment.end() if comment else end

    def _spliced(self, entry: str) -> str:
        if self._keys:
            start, end = self._span()
        elif self.root.flow_style:
            start = end = self.root.value[0][0].start_mark.index
            entry += ", "
        else:
            start = end = self.root.end_mark.index
            on_new_line = self.text[:start].endswith("\n")
            entry = self._indent + entry + self._newline if on_new_line else self._line_break + entry
        return self.text[:start] + entry + self.text[end:]

    def _without_entry(self) -> str:
        if not self._keys:
            return self.text
        start, end = self._span()
        before, after = self.text[:start], self.text[end:]
        if self.root.flow_style:
            after, commas = re.subn(r"\A\s*, ?", "", after)
            return (before if commas else before.rstrip().removesuffix(",")) + after
        before = before.rstrip(" ")
        return before + re.sub(r"\A\r?\n", "", after) if after else before.removesuffix(self._newline)

    def _verified(self, text: str, block: Any) -> str:
        """Return the edited text only if it parses as intended, since a mistake would stop Kueue."""
        try:
            result = _load(text)
        except NotEditable:
            result = None
        if (
            not isinstance(result, dict)
            or result.get(BLOCK) != block
            or _rest(result) != _rest(self.settings)
        ):
            raise NotEditable(f"changing {BLOCK} would change other settings too, perhaps through an anchor")
        return text


def _rest(settings: Manifest) -> Manifest:
    return with_value(settings, (BLOCK,), None)


def _load(text: str) -> Any:
    try:
        return load(text)
    except InvalidYaml as fault:
        cause = "has a key twice" if isinstance(fault, DuplicateKey) else "is not one valid YAML document"
        where = f" (near line {fault.line})" if fault.line else ""
        raise NotEditable(f"it {cause}{where}") from None
