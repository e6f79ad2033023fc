"""What Usher says about a job. Programs go by the reason; the sentences are for people alone."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from pydantic import ConfigDict, TypeAdapter, ValidationError

from usher_core.model.kind import InvalidJob
from usher_core.model.names import Action, Reason, State
from usher_core.model.text import sentence


@dataclass(frozen=True)
class Notice:
    reason: Reason
    cause: str
    remedy: str = ""
    refused: Action | None = None
    """The write that the API server refused, if any. Nobody but Usher can have seen the refusal."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "cause", sentence(self.cause))
        object.__setattr__(self, "remedy", self.remedy and sentence(self.remedy))

    @classmethod
    def of(cls, invalid: InvalidJob) -> Self:
        return cls(Reason.SCHEDULING_FAILURE, invalid.cause, invalid.remedy)

    @property
    def message(self) -> str:
        return f"{self.cause} {self.remedy}".rstrip()


@dataclass(frozen=True)
class Report:
    """What a job's marks should say."""

    state: State
    summary: str = ""
    """The start of the job's message. It is empty if the first notice says it all."""
    notices: tuple[Notice, ...] = ()
    annotations: Mapping[str, str] = field(default_factory=dict)
    """Further annotations to write. An empty value removes one, and those not named stay as they are."""
    fence: str = ""
    advisories: tuple[Notice, ...] = ()
    """The notices that only advise, and are not why the job is in this state."""

    @classmethod
    def of(cls, state: State, *notices: Notice) -> Self:
        return cls(state, notices=notices)

    @property
    def message(self) -> str:
        """The summary and every notice as one text. Notices stay in it so that they outlive their Events."""
        summary = [sentence(self.summary)] if self.summary else []
        return " ".join(dict.fromkeys([*summary, *(notice.message for notice in self.notices)]))


_NOTICES = TypeAdapter(tuple[Notice, ...], config=ConfigDict(defer_build=True))


def to_annotation(notices: tuple[Notice, ...]) -> str:
    unique = tuple(dict.fromkeys(notices))
    return _NOTICES.dump_json(unique, exclude_defaults=True).decode() if unique else ""


def from_annotation(text: str) -> tuple[Notice, ...]:
    """Return the annotation's notices, or none if a user or a later version wrote something else there."""
    try:
        return _NOTICES.validate_json(text) if text else ()
    except ValidationError:
        return ()
