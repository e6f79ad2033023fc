"""Kubernetes quantities as exact numbers, so that `2048Mi` equals `2Gi`."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from typing import TypeAlias

Amounts: TypeAlias = dict[str, Fraction]

_BINARY = {"Ei": 2**60, "Pi": 2**50, "Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_QUANTITY = re.compile(
    r"(?P<sign>[+-]?)(?=\.?\d)(?P<whole>\d*+)(\.(?P<fraction>\d*+))?"
    r"((?P<binary>[KMGTPE]i)|[eE](?P<exponent>[+-]?\d++)|(?P<decimal>[numkMGTPE]?))",
    re.ASCII,
)
_MAX_DIGITS = 100
_REMEMBERED_LENGTH = 64

CEILING = Fraction(10**_MAX_DIGITS)
"""The value of any larger quantity. The API server stores `1e999999999`, which has a billion digits."""


def parse_quantity(quantity: object) -> Fraction:
    """Return a quantity's value. Raises ValueError for anything that the API server would not take as one."""
    text = str(quantity)
    return _remembered(text) if len(text) <= _REMEMBERED_LENGTH else _parse(text)


def _parse(text: str) -> Fraction:
    match = _QUANTITY.fullmatch(text)
    if match is None:
        raise ValueError(f"{text[:64]!r} is not a Kubernetes quantity")
    fraction = match["fraction"] or ""
    digits = (match["whole"] + fraction).lstrip("0")
    # The exponent is read as a float, which takes any number of digits.
    exponent = float(match["exponent"] or _DECIMAL[match["decimal"] or ""])
    # The value is 0.DIGITS times ten to the power of this.
    magnitude = int(max(-1e9, min(exponent, 1e9))) + len(digits) - len(fraction)
    magnitude = max(-_MAX_DIGITS, min(magnitude, _MAX_DIGITS + 1))
    # Of the digits beyond these, it only matters whether they round the value up.
    digits = digits[: 2 * _MAX_DIGITS] + ("1" if digits[2 * _MAX_DIGITS :].strip("0") else "")
    amount = int(digits or 0) * Fraction(10) ** (magnitude - len(digits)) * _BINARY.get(match["binary"], 1)
    # The API server keeps nine decimal places and rounds away from zero.
    amount = min(Fraction(math.ceil(amount * 10**9), 10**9), CEILING)
    return -amount if match["sign"] == "-" else amount


# Exact arithmetic is slow, and a cluster uses the same few quantities again and again.
_remembered = lru_cache(maxsize=1024)(_parse)


def format_quantity(amount: Fraction, resource: str) -> str:
    """Format bytes in the largest exact binary unit, and anything else in whole units or thousandths."""
    return _format(amount.as_integer_ratio(), counts_bytes(resource))


@lru_cache(maxsize=1024)
def _format(ratio: tuple[int, int], in_bytes: bool) -> str:
    amount = Fraction(*ratio)
    exact = (unit for unit in ("", "m", "u") if (amount * 10 ** -_DECIMAL[unit]).denominator == 1)
    suffix = next(exact, "n")
    if amount and not suffix and in_bytes:
        for unit, size in _BINARY.items():
            if amount % size == 0:
                return f"{amount // size}{unit}"
    return f"{math.ceil(amount * 10 ** -_DECIMAL[suffix])}{suffix}"


def parse_amounts(quantities: Mapping[str, object] | None) -> Amounts:
    return {name: parse_quantity(quantity) for name, quantity in (quantities or {}).items()}


def format_amounts(amounts: Mapping[str, Fraction]) -> dict[str, str]:
    return {name: format_quantity(amounts[name], name) for name in sorted(amounts)}


def add_amounts(*parts: Mapping[str, Fraction]) -> Amounts:
    total: Amounts = {}
    for part in parts:
        for name, amount in part.items():
            total[name] = total[name] + amount if name in total else amount
    return total


def counts_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
