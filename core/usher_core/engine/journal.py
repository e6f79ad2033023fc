"""Collects what the engine did for one event, for the log and for telemetry."""

from collections import Counter
from dataclasses import dataclass, field

from usher_core.engine.census import Census
from usher_core.model import errors
from usher_core.model.names import Action
from usher_core.model.resources import Resource
from usher_core.rules.records.usage import Used
from usher_core.rules.steps import Write


@dataclass(frozen=True)
class SweepResult:
    failed: bool
    census: Census | None = None
    """What the sweep counted, or None unless it counted every job."""


@dataclass
class Journal:
    """What was done for one event. It outlives an error, so that the log can tell how far things got."""

    steps: list[Action] = field(default_factory=list)
    refusals: list[tuple[Write, errors.Refused]] = field(default_factory=list)
    reconcile_times: list[tuple[Resource, float]] = field(default_factory=list)
    start_delays: list[tuple[Resource, float]] = field(default_factory=list)
    """The seconds from admission to start, each with its kind of job, as in `reconcile_times`."""
    used: list[tuple[str, Used]] = field(default_factory=list)
    """The usage that has become final, each with its namespace."""
    preempted: Counter[str] = field(default_factory=Counter)
    """The number of extras that were preempted, by ClusterQueue."""
    sweep: SweepResult | None = None
    """The result of a sweep of everything, if one ended with this event."""
