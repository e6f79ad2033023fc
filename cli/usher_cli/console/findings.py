"""The results that a check of `usher doctor` or `usher kind check` can report."""

from dataclasses import dataclass
from enum import StrEnum

from usher_cli.console import output
from usher_core.model.text import clean


class Verdict(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    WARNING = "warning"
    FAILED = "failed"

    @property
    def label(self) -> str:
        """The verdict in colour, padded to the width of the longest verdict."""
        styles = {Verdict.OK: output.good, Verdict.WARNING: output.warning, Verdict.FAILED: output.bad}
        return styles.get(self, clean)(self) + " " * (max(map(len, Verdict)) - len(self))


@dataclass(frozen=True)
class Finding:
    verdict: Verdict
    message: str
    remedy: str = ""


def ok(message: str) -> Finding:
    return Finding(Verdict.OK, message)


def skipped(message: str) -> Finding:
    return Finding(Verdict.SKIPPED, message)


def warning(message: str, remedy: str) -> Finding:
    return Finding(Verdict.WARNING, message, remedy)


def failed(message: str, remedy: str) -> Finding:
    return Finding(Verdict.FAILED, message, remedy)
