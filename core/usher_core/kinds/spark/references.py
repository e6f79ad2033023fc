"""Spark replaces `${spark.other.key}` in a value with that setting, and leaves what it cannot resolve."""

import re
from collections.abc import Mapping

# A few references to each other can stand for gigabytes of text.
MAX_REFERENCES = 100
MAX_LENGTH = 1000

# `${env:NAME}` and `${system:NAME}` depend on the machine that reads them, so they stay unresolved.
_REFERENCE = re.compile(r"\$\{(spark\.[^\s}]+)\}")
# References to these keys are not followed. The first line could put a secret into a Workload. An operator
# sets the second from other fields.
_NOT_FOLLOWED = re.compile(
    r"(?i:secret|passw|token|credential|access[._-]?key)"
    r"|^spark\.hadoop\.|Env\.|\.(label|annotation)\."
)


class _TooMuch(Exception):
    pass


def substituted(text: str, settings: Mapping[str, object]) -> str:
    """Return the text with each `${spark.other.key}` replaced by that setting, as Spark does.

    A reference that cannot be resolved stays. The whole text stays as it is if its references go in a circle
    or beyond the limits.
    """
    followed = 0

    def expand(value: str) -> str:
        if len(value) > MAX_LENGTH:
            raise _TooMuch
        return _REFERENCE.sub(follow, value)

    def follow(reference: re.Match[str]) -> str:
        nonlocal followed
        value = settings.get(reference[1])
        if not isinstance(value, str) or _NOT_FOLLOWED.search(reference[1]):
            return reference[0]
        followed += 1
        if followed > MAX_REFERENCES:
            raise _TooMuch
        return expand(value)

    try:
        return expand(text)
    except _TooMuch:
        return text
