"""Label and field selectors as values. They become text only in a request."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Self

from usher_core.model import names


class Operator(Enum):
    EQUALS = "{key}={values}"
    DIFFERS = "{key}!={values}"
    IN = "{key} in ({values})"
    EXISTS = "{key}"
    ABSENT = "!{key}"


@dataclass(frozen=True)
class Requirement:
    key: str
    operator: Operator
    values: tuple[str, ...] = ()

    def is_met_by(self, labels: Mapping[str, str]) -> bool:
        match self.operator:
            case Operator.EQUALS | Operator.IN:
                return labels.get(self.key) in self.values
            case Operator.DIFFERS:
                return labels.get(self.key) not in self.values
            case Operator.EXISTS:
                return self.key in labels
            case Operator.ABSENT:
                return self.key not in labels

    def __str__(self) -> str:
        return self.operator.value.format(key=self.key, values=",".join(self.values))


@dataclass(frozen=True)
class Selector:
    """Selects what meets every requirement, and so everything if it has none."""

    requirements: tuple[Requirement, ...] = ()

    def equals(self, key: str, value: str) -> Self:
        return self._with(key, Operator.EQUALS, value)

    def differs(self, key: str, value: str) -> Self:
        return self._with(key, Operator.DIFFERS, value)

    def among(self, key: str, *values: str) -> Self:
        return self._with(key, Operator.IN, *values)

    def has(self, key: str) -> Self:
        return self._with(key, Operator.EXISTS)

    def lacks(self, key: str) -> Self:
        return self._with(key, Operator.ABSENT)

    def selects(self, labels: Mapping[str, str]) -> bool:
        return all(each.is_met_by(labels) for each in self.requirements)

    def value_of(self, key: str) -> str | None:
        """Return the one value that the selector requires of a label, if it requires one."""
        equal = (each for each in self.requirements if (each.key, each.operator) == (key, Operator.EQUALS))
        return next((each.values[0] for each in equal), None)

    def __bool__(self) -> bool:
        return bool(self.requirements)

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))

    def _with(self, key: str, operator: Operator, *values: str) -> Self:
        return type(self)((*self.requirements, Requirement(key, operator, values)))


ALL = Selector()
USHERS_WORKLOADS = ALL.equals(names.MANAGED_LABEL, "true")
USHERS_PODS = ALL.equals(names.MANAGED_LABEL, "true")
QUEUED_JOBS = ALL.has(names.QUEUE_LABEL)
NOT_ENDED = ALL.differs("status.phase", "Succeeded").differs("status.phase", "Failed")
"""The field selector for pods that have not ended."""
