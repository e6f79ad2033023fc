"""Reads a FairSharingPolicy. It checks the rules of the CRD too, for a file that no API server has seen."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo
from pydantic_core import ErrorDetails, PydanticCustomError

from usher_core.fair_sharing.names import POLICIES, POLICY
from usher_core.model.manifest import Manifest
from usher_core.model.quantity import counts_bytes
from usher_core.model.resources import is_qualified_name
from usher_core.model.text import clean

HALF_LIFE, INTERVAL, WEIGHTS = "usageHalfLifeTimeSeconds", "usageSamplingIntervalSeconds", "resourceWeights"
MAX_HALF_LIFE, MAX_INTERVAL = 31_536_000, 3600
MAX_WEIGHTS = 16
MAX_WEIGHT_LENGTH = 32

_DECIMAL = r"^([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_DUPLICATE = "duplicate"
_IDENTITY = {"apiVersion": POLICIES.api_version, "kind": POLICIES.kind, "metadata.name": POLICY.name}
_REMEDIES = {
    **{path: f"Use {value}." for path, value in _IDENTITY.items()},
    "metadata": f"Give a mapping with the name {POLICY.name}.",
    "spec": f"Give a mapping with at least {HALF_LIFE}.",
    f"spec.{HALF_LIFE}": f"Give a whole number from 1 to {MAX_HALF_LIFE}, without quotes.",
    f"spec.{INTERVAL}": f"Give a whole number from 1 to {MAX_INTERVAL}, without quotes.",
    f"spec.{WEIGHTS}": f"List 1 to {MAX_WEIGHTS} entries of name and weight, or leave it out.",
    f"spec.{WEIGHTS}[]": "Give a name and a weight.",
    f"spec.{WEIGHTS}[].name": "Give a resource's name, such as cpu or nvidia.com/gpu.",
    f"spec.{WEIGHTS}[].weight": f"Give a finite, non-negative decimal of at most {MAX_WEIGHT_LENGTH} "
    'characters, in quotes, such as "0.5" or "1e-9".',
}


_GIB = 2**30
# No machine has a GiB of memory that is worth a hundred of its CPUs or GPUs.
_SWAMPING_RATIO = 100
_HUGE_PAGES = ("hugepages-2Mi", "hugepages-1Gi")


class InvalidPolicy(Exception):
    def __init__(self, faults: list[str]) -> None:
        super().__init__(" ".join(faults))
        self.faults = faults


def _must(test: Callable[[Any], bool]) -> AfterValidator:
    def check(value: Any) -> Any:
        if not test(value):
            raise ValueError
        return value

    return AfterValidator(check)


def _listed_once(name: str, info: ValidationInfo) -> str:
    """Refuse a resource's name that is listed twice.

    The validation's context is the set of names so far, so that a duplicate is reported beside the other
    faults.
    """
    assert isinstance(info.context, set)
    if name in info.context:
        raise PydanticCustomError(_DUPLICATE, "That is listed already. Keep one entry.")
    info.context.add(name)
    return name


# The API server takes 60.0 for an integer.
_Seconds = Annotated[float, Field(ge=1), _must(float.is_integer)]


class _Fields(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")


class _Weight(_Fields):
    name: Annotated[str, _must(is_qualified_name), AfterValidator(_listed_once)]
    weight: Annotated[
        str, Field(max_length=MAX_WEIGHT_LENGTH, pattern=_DECIMAL), _must(lambda w: math.isfinite(float(w)))
    ]


class Spec(_Fields):
    half_life: _Seconds = Field(alias=HALF_LIFE, le=MAX_HALF_LIFE)
    interval: _Seconds | None = Field(None, alias=INTERVAL, le=MAX_INTERVAL)
    weights: list[_Weight] | None = Field(None, alias=WEIGHTS, min_length=1, max_length=MAX_WEIGHTS)


class _Metadata(BaseModel):
    name: Annotated[str, _must(lambda name: name == POLICY.name)]


class _Manifest(_Fields):
    apiVersion: Annotated[str, _must(lambda version: version == POLICIES.api_version)]
    kind: Annotated[str, _must(lambda kind: kind == POLICIES.kind)]
    metadata: _Metadata
    spec: Spec
    status: Any = None


def _fault(error: ErrorDetails) -> str:
    location = error["loc"]
    parents = location[:-1]
    path = "".join(f"[{p}]" if isinstance(p, int) else f".{clean(p, 60)}" for p in location).removeprefix(".")
    if error["type"] == "extra_forbidden":
        model = _Weight if WEIGHTS in parents else Spec if parents else _Manifest
        known = ", ".join(field.alias or name for name, field in model.model_fields.items())
        return f"{path} is not a field. The fields are {known}."
    value = None if error["type"] == "missing" else error["input"]
    if isinstance(value, list | dict):
        shown = f"a {'list' if isinstance(value, list) else 'mapping'} of {len(value)}"
    else:
        shown = "missing" if value is None else clean(repr(value), 60)
    remedy = _REMEDIES.get(re.sub("[0-9]", "", path)) if error["type"] != _DUPLICATE else None
    return f"{path} is {shown}. {remedy or error['msg']}"


@dataclass(frozen=True)
class Policy:
    half_life: int
    interval: int | None
    weights: Mapping[str, float]

    @classmethod
    def parse(cls, manifest: Manifest) -> Self:
        """Return the policy in a manifest. Raises InvalidPolicy with every fault at once."""
        try:
            spec = _Manifest.model_validate(manifest, context=set()).spec
        except ValidationError as invalid:
            raise InvalidPolicy([_fault(error) for error in invalid.errors()]) from None
        weights = {entry.name: float(entry.weight) for entry in spec.weights or ()}
        return cls(
            int(spec.half_life), int(spec.interval) if spec.interval else None, _with_byte_weights(weights)
        )

    @property
    def warning(self) -> str:
        """A warning if memory, which Kueue counts in bytes, would swamp the other weights, or else ""."""
        weights = {"cpu": 1.0, **self.weights}
        others = {name: weight for name, weight in weights.items() if weight and not counts_bytes(name)}
        heaviest = max(others, key=others.__getitem__, default=None)
        if heaviest is None or (ratio := weights["memory"] / others[heaviest] * _GIB) <= _SWAMPING_RATIO:
            return ""
        return (
            f"Kueue counts memory in bytes, and it has the weight {weights['memory']:g}, so it "
            f"swamps the other weights: 1Gi counts as {ratio:.3g} {heaviest}. Give memory the weight "
            f'"{weights["cpu"] / _GIB or others[heaviest] / _GIB:.3g}" to count 1Gi as one '
            f'{"cpu" if weights["cpu"] else heaviest}, or "0" to ignore it.'
        )


def _with_byte_weights(given: dict[str, float]) -> dict[str, float]:
    """Add a weight for each resource that Kueue counts in bytes.

    With Kueue's default of 1, a byte equals a CPU.

    A GiB of memory or of huge pages counts as one CPU, and a GiB of disk as a hundredth of that.
    """
    memory = given.get("memory", _rounded(given.get("cpu", 1) / _GIB))
    defaults = {
        "memory": memory,
        **dict.fromkeys(_HUGE_PAGES, memory),
        "ephemeral-storage": _rounded(memory / 100),
    }
    return given | {name: weight for name, weight in defaults.items() if name not in given}


def _rounded(weight: float) -> float:
    return float(f"{weight:.3g}")
