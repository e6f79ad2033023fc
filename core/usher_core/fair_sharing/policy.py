"""What a FairSharingPolicy asks for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from usher_core.fair_sharing.schema import validated_spec
from usher_core.model.manifest import Manifest

_GIB = 2**30
# No machine has a GiB of memory that is worth a hundred of its CPUs or GPUs.
_SWAMPING_RATIO = 100
_HUGE_PAGES = ("hugepages-2Mi", "hugepages-1Gi")


@dataclass(frozen=True)
class Policy:
    half_life: int
    interval: int | None
    weights: Mapping[str, float]

    @classmethod
    def parse(cls, manifest: Manifest) -> Self:
        """Return the policy in a manifest. Raises InvalidPolicy with every fault at once."""
        spec = validated_spec(manifest)
        weights = {entry.name: float(entry.weight) for entry in spec.weights or ()}
        return cls(
            int(spec.half_life), int(spec.interval) if spec.interval else None, _with_byte_weights(weights)
        )

    @property
    def warning(self) -> str:
        """A warning if memory, which Kueue counts in bytes, would swamp the other weights, or else ""."""
        weights = {"cpu": 1.0, **self.weights}
        others = {name: weight for name, weight in weights.items() if weight and not _is_in_bytes(name)}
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


def _is_in_bytes(name: str) -> bool:
    return name in ("memory", "ephemeral-storage") or name.startswith("hugepages-")
