"""What the functions tell telemetry."""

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
    """The type of the exception that ended it, if any did. Its text may quote a spec."""


class Observer:
    """This one does nothing, and serves while telemetry is off. None may wait for the network."""

    def handling(self, headers: Mapping[str, str]) -> AbstractContextManager[object]:
        """Surrounds the work on one event, and the calls below that belong to it."""
        return nullcontext()

    def requested(self, request: ApiRequest) -> None:
        pass

    def handled(self, handled: Handled) -> None:
        pass
