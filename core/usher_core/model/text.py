"""Makes other people's text safe for a message, a log or a terminal, and finds what a typo meant."""

from collections.abc import Iterable

MAX_LENGTH = 1000


def printable(text: str, replacement: str = "") -> str:
    """Escape control characters, or put `replacement` for them, so that text cannot drive a terminal."""
    return "".join(char if char.isprintable() else replacement or ascii(char)[1:-1] for char in text)


def clean(text: str, limit: int = MAX_LENGTH) -> str:
    """Return the text as one line of at most `limit` printable characters."""
    line = printable(" ".join(text[: 4 * limit].split()), "\N{REPLACEMENT CHARACTER}")
    return line if len(line) <= limit else line[: limit - 3] + "..."


def sentence(text: str) -> str:
    return clean(text).rstrip(".") + "."


def nearest(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return the known word that is most like this one, ignoring case, or "" if none reaches `cutoff`."""
    # Imported here, since only a mistake needs it.
    from difflib import get_close_matches

    spelt = {each.lower(): each for each in sorted(known)}
    near = get_close_matches(word.lower(), spelt, n=1, cutoff=cutoff)
    return spelt[near[0]] if near else ""


def suggestion(name: str, existing: Iterable[str]) -> str:
    """Return "Did you mean ...? " for the nearest existing name, or an empty string if none is near."""
    near = nearest(name, existing)
    return f"Did you mean {near!r}? " if near else ""
