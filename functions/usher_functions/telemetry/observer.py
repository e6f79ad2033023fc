"""Defines the interface through which the functions report to telemetry."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from usher_core.client.cluster import ApiRequest
from usher_core.engine.journal import Journal
from usher_functions.events import Event


@dataclass(frozen=True)
class Handled:
    event: Event
    journal: Journal
    outcome: str
    seconds: float
    error: str
    """The type of the exception that ended the work, if any. Its text could quote a spec, so is left out."""


class Observer:
    """Is told of each event and each API request. This base class does nothing, for when telemetry is off.

    No method of a subclass may wait for the network.
    """

    def handling(self, headers: Mapping[str, str]) -> AbstractContextManager[object]:
        """Return the context that surrounds the work on one event, with its `requested` and `handled`."""
        return nullcontext()

    def requested(self, request: ApiRequest) -> None:
        pass

    def handled(self, handled: Handled) -> None:
        pass
