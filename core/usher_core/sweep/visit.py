"""One step of a sweep, and its place among the others."""

from dataclasses import dataclass

from pydantic import Field

from usher_core.model.manifest import Manifest
from usher_core.model.view import View
from usher_core.rules.snapshot import AnySnapshot
from usher_core.rules.steps import Reader


class Position(View):
    listing: str = ""
    """Which of the sweep's lists. These and the keys within each one rise as the sweep goes on."""
    key: str = ""
    token: str = ""
    """Asks the API server for the page with the key."""
    owner_tokens: dict[str, str] = Field(default_factory=dict)
    """Among Workloads, the same for each list of their owners."""
    relabelled: int = 0
    """Among Workloads, how many so far may have lacked only their finished label."""

    def at(self, key: str, token: str) -> "Position":
        return Position(listing=self.listing, key=key, token=token)


@dataclass(frozen=True)
class Visit:
    position: Position
    snapshot: AnySnapshot | None = None
    """None at the end of a page, so that a sweep can be handed on where it finds nothing to visit."""
    index: Reader | None = None
    """Answers its reads from lists."""
    listed: Manifest | None = None
    """The job as its list showed it, if that may show that it is settled."""
