"""Compiles and evaluates CEL, the language of Kubernetes' own policies.

CEL has no side effects, and its loops have a budget. Usher adds the functions that it lacks for reading a
job: `flatten` in place of recursion, `merge` for maps, `sum`, and `amount` for quantities.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from operator import or_
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_math, ext_optional, ext_strings

from usher_core.model.manifest import canonical_json
from usher_core.model.quantity import parse_amounts

# The keys are limited, since `flatten` repeats a long key for each value below it.
MAX_FLAT_KEY_BYTES = 4 * 2**20


def _flatten(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return nested settings by dotted key, with every value as text. A list's keys are its positions."""
    flat, length = {}, 0
    for key, value in _members(settings, ""):
        length += len(key)
        if length > MAX_FLAT_KEY_BYTES:
            raise ValueError(f"the keys that flatten makes would take over {MAX_FLAT_KEY_BYTES // 2**20} MiB")
        if not isinstance(value, Mapping | list):
            flat[key] = value if isinstance(value, str) else canonical_json(value)
    return flat


def _members(collection: Mapping[str, Any] | list[Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in collection.items() if isinstance(collection, Mapping) else enumerate(collection):
        yield f"{prefix}{key}", value
        if isinstance(value, Mapping | list):
            yield from _members(value, f"{prefix}{key}.")


def _amount(quantity: str) -> float:
    try:
        return float(parse_amounts({"amount": quantity})["amount"])
    except ValueError:
        raise ValueError("a size is not a quantity such as 500m or 2Gi") from None


def _sum(numbers: list[Any]) -> int | float:
    if any(type(number) not in (int, float) for number in numbers):
        raise ValueError("sum takes a list of numbers")
    total: int | float = sum(numbers)
    if isinstance(total, int) and not -(2**63) <= total < 2**63:
        raise ValueError("the sum is too large")
    return total


_LIST = cel.Type.List(cel.Type.DYN)
_SETTINGS = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
_FUNCTIONS = cel.CelExtension(
    "usher",
    functions=[
        cel.FunctionDecl("flatten", [cel.Overload("flatten_map", _SETTINGS, [_SETTINGS], impl=_flatten)]),
        cel.FunctionDecl("merge", [cel.Overload("merge_maps", _SETTINGS, [_SETTINGS, _SETTINGS], impl=or_)]),
        cel.FunctionDecl(
            "sum",
            [
                cel.Overload("sum_list", cel.Type.DYN, [_LIST], impl=_sum),
                # Kubernetes writes `list.sum()`, and its admission policy evaluates some of the tests too.
                cel.Overload("list_sum", cel.Type.DYN, [_LIST], is_member=True, impl=_sum),
            ],
        ),
        cel.FunctionDecl(
            "amount", [cel.Overload("amount_string", cel.Type.DOUBLE, [cel.Type.STRING], impl=_amount)]
        ),
    ],
)


_ENVIRONMENT = cel.NewEnv(
    variables={
        "object": cel.Type.DYN,
        "variables": cel.Type.Map(cel.Type.STRING, cel.Type.DYN),
        "pods": cel.Type.List(cel.Type.DYN),
    },
    extensions=[
        ext_bindings.ExtBindings(),
        ext_math.ExtMath(),
        ext_optional.ExtOptional(),
        ext_strings.ExtStrings(),
        _FUNCTIONS,
    ],
)
_RESULTS: dict[type, tuple[str, str]] = {
    bool: ("BOOL", "true or false"),
    int: ("INT", "a whole number"),
    dict: ("MAP", "a map"),
}
_STATUS_CODE = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
# `filter` and `map` copy their result at each step, so 10,000 items would take over a gigabyte.
MAX_ITEMS_COPIED = 2000
_COPYING_LOOP = re.compile(r"\.\s*(filter|map)\s*\(")


class EvaluationError(Exception):
    def __init__(self, message: str, missing_key: str = "") -> None:
        super().__init__(message)
        self.missing_key = missing_key


@dataclass(frozen=True)
class Expression:
    source: str
    result: type | None
    _program: cel.Expression

    @classmethod
    def compile(cls, source: str, result: type | None = None) -> "Expression":
        """Compile CEL. Raises ValueError for bad syntax, an unknown name, or a result of the wrong type."""
        try:
            program = _ENVIRONMENT.compile(source)
        except RuntimeError as fault:
            raise ValueError(
                _STATUS_CODE.sub("", str(fault)).splitlines()[0].replace("ERROR: <input>:", "at ")
            ) from None
        gives = program.return_type().name()
        if result and gives != "DYN" and not gives.startswith(_RESULTS[result][0]):
            raise ValueError(f"it gives {gives.lower()}, where {_RESULTS[result][1]} is needed")
        return cls(source, result, program)

    def evaluate(self, scope: Mapping[str, Any]) -> Any:
        used = [value for name, value in scope.items() if name in self.source]
        if _COPYING_LOOP.search(self.source) and _most_items(used) > MAX_ITEMS_COPIED:
            raise EvaluationError(f"filter and map take no list or map of over {MAX_ITEMS_COPIED:,} items")
        try:
            value = self._program.eval(data=scope)
        except RuntimeError as fault:
            raise _error(str(fault), self.source) from None
        try:
            failed, plain = value.type() == cel.Type.ERROR, value.plain_value()
        except RuntimeError:
            raise EvaluationError("it gives no plain value; end an optional with orValue()") from None
        if failed:
            raise _error(str(plain), self.source)
        if self.result and type(plain) is not self.result:
            raise EvaluationError(f"it does not give {_RESULTS[self.result][1]}")
        return plain


def _most_items(values: list[Any]) -> int:
    most = 0
    while values:
        if isinstance(value := values.pop(), dict | list):
            most = max(most, len(value))
            values.extend(value.values() if isinstance(value, dict) else value)
    return most


def _error(message: str, source: str) -> EvaluationError:
    """Return an error from CEL's text, without the job's values in it, since any could be a secret."""
    message = _STATUS_CODE.sub("", message)
    cause, _, detail = message.partition(":")
    if cause.startswith("Key not found"):
        key = detail.strip(' "')
        return EvaluationError(message, key) if key in source else EvaluationError(cause.strip())
    if "regular expression" in cause:
        return EvaluationError(cause)
    # A value that CEL cannot represent is reported along with the whole object around it.
    return EvaluationError(
        "the job holds a value that CEL cannot read" if " -> " in message else message[:200]
    )
