"""An explanation as plain values, for people and for programs."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

from pydantic.alias_generators import to_camel

from usher_cli.commands.explain.summary import Summary
from usher_cli.console.output import Row, bold, table
from usher_cli.inspection.executors import Counts
from usher_core.model.manifest import Manifest
from usher_core.model.resources import Ref
from usher_core.model.text import clean
from usher_core.rules.records.losses import Losses

_WIDTH = 100


@dataclass(frozen=True)
class Section:
    title: str
    notes: Sequence[str] = ()
    rows: Sequence[Row] = ()


@dataclass(frozen=True)
class Explanation:
    ref: Ref
    state: str
    summary: Summary
    sections: Sequence[Section]
    forbidden: Sequence[str]
    executors: Counts | None
    driver: str = ""
    """The pod that is queued in the job's place, and that all the rest is about."""
    losses: Losses | None = None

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
            **({"executors": asdict(self.executors)} if self.executors else {}),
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
        not_seen = Section("Not seen, because your own RBAC does not let you", self.forbidden)
        for section in (*self.sections, *([not_seen] if self.forbidden else [])):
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
