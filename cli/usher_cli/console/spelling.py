"""Help with a mistyped name."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggestion(name: str, existing: Iterable[str]) -> str:
    """Return "Did you mean ...? " for the nearest existing name, or an empty string if none is near."""
    spelt = {each.lower(): each for each in sorted(existing)}
    near = get_close_matches(name.lower(), list(spelt), n=1)
    return f"Did you mean {spelt[near[0]]!r}? " if near else ""
