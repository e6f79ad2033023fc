"""What `usher plan` has to say about a job, beside its sizes."""

from dataclasses import dataclass

NOTE = "Note"
"""The label of a problem that not even --strict minds."""


@dataclass(frozen=True)
class Problem:
    label: str
    message: str
    fails: bool = False
    """Whether the job could never run as it is written."""
