"""The `admissionFairSharing` block: how a policy is written as one, and what one means to Kueue."""

import json
import re
from datetime import timedelta
from fractions import Fraction
from typing import Any

import durationpy

from usher_core.fair_sharing.names import BLOCK
from usher_core.fair_sharing.policy import Policy
from usher_core.model.manifest import Manifest, digest

OFF, UNREADABLE = "off", "unreadable"

_HALF_LIFE, _INTERVAL, _WEIGHTS = "usageHalfLifeTime", "usageSamplingInterval", "resourceWeights"
_DEFAULT_INTERVAL_SECONDS = 300
# Days, weeks, months, years and other scripts' digits pass durationpy, but would stop Kueue.
_NOT_IN_GO = re.compile(r"[dwy]|mm|(?![0-9])\d")
_KEYWORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")


def block_of(policy: Policy) -> Manifest:
    """Return the policy as a block. What the policy omits stays omitted, so Kueue's default applies."""
    block = {
        _HALF_LIFE: _duration(policy.half_life),
        _INTERVAL: policy.interval and _duration(policy.interval),
        _WEIGHTS: {name: int(w) if w.is_integer() and w < 2**53 else w for name, w in policy.weights.items()},
    }
    return {name: value for name, value in block.items() if value}


def as_yaml(block: Manifest) -> str:
    lines = [f"{BLOCK}:", *(f"  {name}: {block[name]}" for name in (_HALF_LIFE, _INTERVAL) if name in block)]
    if _WEIGHTS in block:
        lines.append(f"  {_WEIGHTS}:")
        lines += (f"    {_key(name)}: {_number(weight)}" for name, weight in block[_WEIGHTS].items())
    return "\n".join(lines) + "\n"


def as_json(value: Any) -> str:
    """Return the value as JSON that any YAML parser reads the same way."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)}: {as_json(child)}" for key, child in value.items()) + "}"
    return json.dumps(value) if isinstance(value, str) else _number(value)


def fingerprint(block: Any) -> str:
    """Return a fingerprint that is equal for two blocks if Kueue would act the same on them."""
    if block is None:
        return OFF
    if not isinstance(block, dict) or not set(block) <= {_HALF_LIFE, _INTERVAL, _WEIGHTS}:
        return UNREADABLE
    half_life, interval = (_seconds(block.get(name, "0")) for name in (_HALF_LIFE, _INTERVAL))
    weights = {} if block.get(_WEIGHTS) is None else block[_WEIGHTS]
    if half_life is None or interval is None or not isinstance(weights, dict):
        return UNREADABLE
    if not all(isinstance(name, str) and type(weight) in (int, float) for name, weight in weights.items()):
        return UNREADABLE
    unusual = {name: float(str(weight)) for name, weight in weights.items() if weight != 1}
    return digest([str(half_life), str(interval or _DEFAULT_INTERVAL_SECONDS), unusual])


def _duration(seconds: int) -> str:
    return durationpy.to_str(timedelta(seconds=seconds))


def _seconds(duration: object) -> Fraction | None:
    """Return the seconds in a Go duration, to the microsecond, or None if it is not one."""
    if not isinstance(duration, str) or _NOT_IN_GO.search(duration):
        return None
    try:
        return Fraction(durationpy.from_str(duration) // timedelta(microseconds=1), 10**6)
    except durationpy.DurationError:
        return None


def _key(name: str) -> str:
    # Kueue would read a bare `y` as "true", and `0x10` as "16". PyYAML knows only some of these.
    return name if name[0].isalpha() and name.lower() not in _KEYWORDS else json.dumps(name)


def _number(weight: float) -> str:
    # YAML 1.1 takes an exponent for a number only after a dot, and Helm values pass through many tools.
    text = repr(weight)
    return text if "." in text else text.replace("e", ".0e")
