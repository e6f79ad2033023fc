"""What the engine tells the log and telemetry."""

from dataclasses import dataclass, field

from usher_core.model import errors
from usher_core.model.names import Action
from usher_core.model.resources import Resource
from usher_core.rules.steps import Write
from usher_core.sweep.census import Census
from usher_core.sweep.scope import Scope


@dataclass
class Tally:
    """One request's share of a sweep."""

    seen: int = 0
    reconciled: int = 0
    failed: int = 0
    unlisted: list[str] = field(default_factory=list)
    """Why some jobs could not even be listed."""
    rest: Scope | None = None
    """What is left for the next request."""
    detail: str = ""
    """Why there was nothing to do."""


@dataclass(frozen=True)
class SweepResult:
    failed: bool
    census: Census | None = None
    """None unless every job was counted."""


@dataclass
class Journal:
    """What was done for one event. It outlives an error, so that the log can tell how far things got."""

    steps: list[Action] = field(default_factory=list)
    refusals: list[tuple[Write, errors.Refused]] = field(default_factory=list)
    reconcile_times: list[tuple[Resource, float]] = field(default_factory=list)
    start_delays: list[tuple[Resource, float]] = field(default_factory=list)
    """From admission to start. Both are in seconds, with the kind of each job."""
    sweep: SweepResult | None = None
    """If a sweep of everything ended with this event."""
