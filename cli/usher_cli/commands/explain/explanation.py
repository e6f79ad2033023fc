"""The parts of an explanation, and how they are printed for people and for programs."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import Self, TypeAlias

from pydantic.alias_generators import to_camel

from usher_cli.console.output import Row, bold, table
from usher_cli.forecast.forecast import Forecast, QueueReason
from usher_cli.inspection.executors import Counts
from usher_cli.inspection.reasons import ExplainReason
from usher_cli.inspection.workloads import as_cell
from usher_core.model.manifest import Manifest
from usher_core.model.names import Reason, State
from usher_core.model.notice import Notice
from usher_core.model.quantity import Amounts, format_amounts
from usher_core.model.resources import Ref
from usher_core.model.text import clean, sentence
from usher_core.rules.records.losses import Losses

_WIDTH = 100

AnyReason: TypeAlias = ExplainReason | QueueReason | Reason | State


@dataclass(frozen=True)
class Summary:
    """The cause that `usher explain` names first, with its remedy."""

    reason: AnyReason
    cause: str
    remedy: str = ""
    quoted: str = ""
    """The message of Usher's that this summary quotes, so that no section repeats it."""
    settings: str = ""
    """The settings that an administrator can change, as an alternative to `remedy`."""
    doubts: tuple[str, ...] = ()

    @property
    def remedies(self) -> str:
        return f"{self.remedy} {self.settings}".strip()

    def with_remedy_from(self, remedies: Mapping[AnyReason, str]) -> Self:
        return replace(self, remedy=remedies.get(self.reason, self.remedy))

    @classmethod
    def forecasting(cls, forecast: Forecast) -> Self:
        return cls(forecast.reason, forecast.cause, forecast.remedy, "", forecast.settings, forecast.doubts)

    @classmethod
    def of(cls, notice: Notice, hint: str = "") -> Self:
        return cls(notice.reason, notice.cause, hint + notice.remedy, notice.message)

    @classmethod
    def quoting(cls, reason: AnyReason, message: str, remedy: str = "") -> Self:
        return cls(reason, sentence(message), remedy, message)


@dataclass(frozen=True)
class Section:
    title: str
    notes: Sequence[str] = ()
    rows: Sequence[Row] = ()


@dataclass(frozen=True)
class Share:
    """What an elastic job holds of its ClusterQueue, and why no more. None stands for what is not known."""

    cluster_queue: str | None
    holds: Mapping[str, str] | None
    percent: float | None
    reason: StrEnum
    notes: Sequence[str]

    def as_data(self) -> Manifest:
        figures = {"clusterQueue": self.cluster_queue, "holds": self.holds, "percent": self.percent}
        return {**figures, "reason": self.reason.value, "message": " ".join(self.notes)}


@dataclass(frozen=True)
class Explanation:
    ref: Ref
    state: str
    summary: Summary
    sections: Sequence[Section]
    forbidden: Sequence[str]
    executors: Counts | None
    driver: str = ""
    """The driver pod that is queued instead of the job, if any. The other fields then describe that pod."""
    losses: Losses | None = None
    share: Share | None = None
    holds: Amounts = field(default_factory=dict)
    """The quota that the job has now, in its guarantee and its extras together."""

    def as_data(self) -> Manifest:
        return {
            "apiVersion": self.ref.resource.api_version,
            "kind": self.ref.resource.kind,
            "namespace": self.ref.namespace,
            "name": self.ref.name,
            **({"driver": self.driver} if self.driver else {}),
            "state": self.state,
            "reason": self.summary.reason.value,
            "cause": self.summary.cause,
            "remedy": self.summary.remedies,
            "doubts": self.summary.doubts,
            **({"holds": format_amounts(self.holds)} if self.holds else {}),
            **({"executors": asdict(self.executors)} if self.executors else {}),
            **({"share": self.share.as_data()} if self.share else {}),
            **(
                {"lostExecutors": self.losses.model_dump(include={"preempted", "crashed"})}
                if self.losses
                else {}
            ),
            "evidence": {
                to_camel(s.title.lower().replace(" ", "_")): {"notes": s.notes, "rows": s.rows}
                for s in self.sections
            },
            "unseen": self.forbidden,
        }

    def lines(self) -> Iterator[str]:
        yield bold(f"{self.ref}: {self.state or 'no state yet'}")
        yield ""
        yield _wrapped("Cause:   ", self.summary.cause)
        if self.summary.remedies:
            yield _wrapped("Remedy:  ", self.summary.remedies)
        if self.summary.doubts:
            yield _wrapped("Unsure:  ", " ".join(self.summary.doubts))
        if self.holds:
            yield _wrapped("Holds:   ", as_cell(self.holds))
        not_seen = Section("Not seen, because your own RBAC does not let you", self.forbidden)
        share = [Section("Share", self.share.notes)] if self.share else []
        for section in (*share, *self.sections, *([not_seen] if self.forbidden else [])):
            yield ""
            yield bold(section.title)
            yield from (_wrapped("  ", note, hanging=2) for note in section.notes)
            if section.rows:
                headers = [column.upper() for column in section.rows[0]]
                yield textwrap.indent(table(headers, ([*row.values()] for row in section.rows)), "  ")


def _wrapped(label: str, text: str, hanging: int = 0) -> str:
    return textwrap.fill(
        clean(text, 2000),
        _WIDTH,
        initial_indent=label,
        subsequent_indent=" " * (len(label) + hanging),
        break_long_words=False,
        break_on_hyphens=False,
    )
