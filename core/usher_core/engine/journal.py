"""Collects what the engine did for one event, for the log and for telemetry."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from usher_core.model import errors
from usher_core.model.names import Action
from usher_core.model.resources import Resource
from usher_core.rules.steps import Write


@dataclass(frozen=True)
class SweepResult:
    failed: bool
    jobs: Mapping[str, Mapping[str, int]] | None = None
    """The number of jobs by state and reason, or None unless every job was counted."""


@dataclass
class Journal:
    """What was done for one event. It outlives an error, so that the log can tell how far things got."""

    steps: list[Action] = field(default_factory=list)
    refusals: list[tuple[Write, errors.Refused]] = field(default_factory=list)
    reconcile_times: list[tuple[Resource, float]] = field(default_factory=list)
    start_delays: list[tuple[Resource, float]] = field(default_factory=list)
    """The seconds from admission to start, each with its kind of job, as in `reconcile_times`."""
    sweep: SweepResult | None = None
    """The result of a sweep of everything, if one ended with this event."""
