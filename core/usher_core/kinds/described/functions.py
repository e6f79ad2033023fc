"""What CEL lacks for reading a job: it has no recursion, no union of maps, no sum and no quantities."""

from collections.abc import Iterator, Mapping
from operator import or_
from typing import Any

from cel_expr_python import cel

from usher_core.model.manifest import canonical_json
from usher_core.model.quantity import parse_amounts

# The keys are limited, since `flatten` repeats a long key for each value below it.
MAX_FLAT_KEY_BYTES = 4 * 2**20


def _flatten(settings: Mapping[str, Any]) -> dict[str, str]:
    """Return nested settings by their dotted keys, with every value as text.

    A list's keys are its positions.
    """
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
FUNCTIONS = cel.CelExtension(
    "usher",
    functions=[
        cel.FunctionDecl("flatten", [cel.Overload("flatten_map", _SETTINGS, [_SETTINGS], impl=_flatten)]),
        cel.FunctionDecl("merge", [cel.Overload("merge_maps", _SETTINGS, [_SETTINGS, _SETTINGS], impl=or_)]),
        cel.FunctionDecl(
            "sum",
            [
                cel.Overload("sum_list", cel.Type.DYN, [_LIST], impl=_sum),
                # Kubernetes writes it as `list.sum()`, and its admission policy evaluates some of the tests
                # too.
                cel.Overload("list_sum", cel.Type.DYN, [_LIST], is_member=True, impl=_sum),
            ],
        ),
        cel.FunctionDecl(
            "amount", [cel.Overload("amount_string", cel.Type.DOUBLE, [cel.Type.STRING], impl=_amount)]
        ),
    ],
)
