"""Spark's settings, parsed as Spark parses them. A value that Spark would reject is an InvalidJob."""

import re
from collections.abc import Mapping
from enum import StrEnum
from fractions import Fraction

from usher_core.kinds.spark import versions
from usher_core.model.kind import InvalidJob
from usher_core.model.quantity import parse_quantity

# Each is at once a pod set's name, the value of the `spark-role` label and a part of Spark's keys.
DRIVER = "driver"
EXECUTOR = "executor"

MIB = 2**20
MAX_INT = 2**31 - 1

_UNITS = {"b": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmgtp", start=1)
    for suffix in ("", "b", "i", "ib")
}
_SIZE = re.compile(r"(?P<number>-?[0-9]{1,19})(?P<unit>[a-zA-Z]{0,3})")
_TIME = re.compile(r"(?P<number>[0-9]{1,9})(?P<unit>s|m|min|h|d|)")
_SECONDS = {"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_DOUBLE = re.compile(
    r"(?P<number>[+-]?([0-9]{1,40}(\.[0-9]{0,40})?|\.[0-9]{1,40})([eE][+-]?[0-9]{1,2})?)[dDfF]?"
)
# Java's trim() removes these, and no other white space.
_BLANKS = "".join(map(chr, range(0x21)))


# A few references to each other can stand for gigabytes of text.
_MAX_REFERENCES = 100
_MAX_VALUE_LENGTH = 1000
# `${env:NAME}` and `${system:NAME}` depend on the machine that reads them, so they stay unresolved.
_REFERENCE = re.compile(r"\$\{(spark\.[^\s}]+)\}")
# References to these keys are not followed. The first line could put a secret into a Workload. An operator
# sets the second from other fields.
_NOT_FOLLOWED = re.compile(
    r"(?i:secret|passw|token|credential|access[._-]?key)"
    r"|^spark\.hadoop\.|Env\.|\.(label|annotation)\."
)


class Language(StrEnum):
    JVM = "jvm"
    PYTHON = "python"
    R = "r"


class Conf:
    """A job's Spark settings, parsed on demand as Spark does, so that an unused setting is never refused."""

    def __init__(
        self,
        settings: Mapping[str, object],
        version: versions.Version = versions.NEWEST,
        fields: Mapping[str, str] | None = None,
    ) -> None:
        """Take the settings and, in `fields`, the job's field from which its operator made each key."""
        self.version = version
        self._settings = settings
        self._fields = fields or {}
        self._ignored = versions.unknown_to(version)

    def __contains__(self, key: str) -> bool:
        return self._settings.get(key) is not None and not key.startswith(self._ignored)

    def in_newest_spark(self) -> "Conf":
        return Conf(self._settings, fields=self._fields)

    def name(self, key: str) -> str:
        """Return the name under which the user wrote a setting, or would write it."""
        return self._fields.get(key, key)

    def origin(self, key: str) -> str:
        """Return where a setting's value comes from, for a message."""
        return self.name(key) if key in self else f"the default of {self.name(key)}"

    def text(self, key: str, default: str = "") -> str:
        return _substituted(self._verbatim(key), self._settings).strip(_BLANKS) if key in self else default

    def written(self, key: str, default: str = "") -> str:
        """Return a value with its references left in, to quote or copy, or where Spark follows none."""
        return self._verbatim(key).strip(_BLANKS) if key in self else default

    def items(self, key: str) -> list[str]:
        return [item.strip() for item in self.text(key).split(",") if item.strip()]

    def under(self, prefix: str) -> dict[str, str]:
        """Return the settings whose keys start with `prefix`, with the prefix removed."""
        keys = (key for key in self._settings if key.startswith(prefix) and key in self)
        return {key.removeprefix(prefix): self._verbatim(key) for key in keys}

    def flag(self, key: str, *, default: bool = False) -> bool:
        text = self.text(key, str(default)).lower()
        if text not in ("true", "false"):
            raise self.refusal(key, "which is not a boolean.", "Use 'true' or 'false'.")
        return text == "true"

    def integer(self, key: str, default: int, *, least: int) -> int:
        text = self.text(key, str(default))
        if not _INTEGER.fullmatch(text) or not least <= int(text) <= MAX_INT:
            raise self.refusal(key, "which cannot be used.", f"Use a whole number from {least} to {MAX_INT}.")
        return int(text)

    def number(self, key: str, default: float) -> float:
        match = _DOUBLE.fullmatch(self.text(key, str(default)))
        if match is None or float(match["number"]) < 0:
            raise self.refusal(
                key, "which cannot be used.", "Use a number that is not negative, such as '0.2'."
            )
        return float(match["number"])

    def mebibytes(self, key: str, default: int, *, unit: int = MIB, signed: bool = False) -> int:
        """Return a size in MiB, rounded toward zero. `unit` is what a bare number counts for this key."""
        if key not in self:
            return default
        match = _SIZE.fullmatch(self.text(key))
        scale = match and (_UNITS.get(match["unit"].lower()) if match["unit"] else unit)
        if not match or not scale or (match["number"].startswith("-") and not signed):
            raise self.refusal(
                key, "which is not a size.", "Use a whole number and a unit, such as '1536m' or '4g'."
            )
        size = int(Fraction(int(match["number"]) * scale, MIB))
        if abs(size) > MAX_INT:
            raise self.refusal(key, "which is more than Spark can count.", "Use less than '2p'.")
        if "i" in match["unit"].lower() and self.version < versions.IEC_UNITS:
            major, minor = self.version
            raise self.refusal(
                key, f"whose unit Spark {major}.{minor} rejects.", f"Use k, m, g or t as the unit: '{size}m'."
            )
        return size

    def seconds(self, key: str) -> int | None:
        """Return a duration, or None if it is unset or not in whole seconds or a larger unit."""
        match = _TIME.fullmatch(self.text(key).lower())
        return int(match["number"]) * _SECONDS[match["unit"]] if match else None

    def quantity(self, key: str) -> Fraction:
        try:
            amount = parse_quantity(self.text(key))
        except ValueError:
            amount = Fraction(-1)
        if not 0 <= amount <= MAX_INT:
            raise self.refusal(key, "which is not an amount of CPU.", "Use one such as '2', '0.5' or '500m'.")
        return amount

    def refusal(self, key: str, fault: str, remedy: str) -> InvalidJob:
        """Return an InvalidJob that quotes the value. Use it only for sizes, counts and switches."""
        text = self.written(key)
        shown = text if len(text) <= 32 else f"{text[:32]}..."
        if "${" in self.text(key):
            fault, remedy = "whose reference cannot be followed from the job alone.", "Write the value out."
        return InvalidJob(f"{self.name(key)} is {shown!r}, {fault}", remedy)

    def _verbatim(self, key: str) -> str:
        value = self._settings[key]
        # A manifest that has not been through the API server may have YAML's numbers and booleans.
        if not isinstance(value, str):
            raise InvalidJob(f"{self.name(key)} is not a string.", "Put its value in quotes.")
        return value


class _TooMuch(Exception):
    pass


def _substituted(text: str, settings: Mapping[str, object]) -> str:
    """Return the text with each `${spark.other.key}` replaced by that setting, as Spark does.

    A reference that cannot be resolved stays. The whole text stays as it is if its references go in a circle
    or beyond the limits.
    """
    followed = 0

    def expand(value: str) -> str:
        if len(value) > _MAX_VALUE_LENGTH:
            raise _TooMuch
        return _REFERENCE.sub(follow, value)

    def follow(reference: re.Match[str]) -> str:
        nonlocal followed
        value = settings.get(reference[1])
        if not isinstance(value, str) or _NOT_FOLLOWED.search(reference[1]):
            return reference[0]
        followed += 1
        if followed > _MAX_REFERENCES:
            raise _TooMuch
        return expand(value)

    try:
        return expand(text)
    except _TooMuch:
        return text
