"""The first thing that `usher explain` says."""

from dataclasses import dataclass
from typing import Self, TypeAlias

from usher_cli.forecast.forecast import Forecast, QueueReason
from usher_cli.inspection.reasons import ExplainReason
from usher_core.model.names import Reason, State
from usher_core.model.notice import Notice
from usher_core.model.text import sentence

AnyReason: TypeAlias = ExplainReason | QueueReason | Reason | State


@dataclass(frozen=True)
class Summary:
    reason: AnyReason
    cause: str
    remedy: str = ""
    quoted: str = ""
    """The message of Usher's that it contains, which no section need repeat."""
    settings: str = ""
    """What an administrator can change instead."""
    doubts: tuple[str, ...] = ()

    @property
    def remedies(self) -> str:
        return f"{self.remedy} {self.settings}".strip()

    @classmethod
    def forecasting(cls, forecast: Forecast) -> Self:
        return cls(forecast.reason, forecast.cause, forecast.remedy, "", forecast.settings, forecast.doubts)

    @classmethod
    def of(cls, notice: Notice, hint: str = "") -> Self:
        return cls(notice.reason, notice.cause, hint + notice.remedy, notice.message)

    @classmethod
    def quoting(cls, reason: AnyReason, message: str, remedy: str = "") -> Self:
        return cls(reason, sentence(message), remedy, message)
