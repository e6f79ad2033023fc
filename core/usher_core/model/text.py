"""Other people's text, made safe to put into a message, a log or a terminal."""

MAX_LENGTH = 1000


def clean(text: str, limit: int = MAX_LENGTH) -> str:
    """Return the text as one line of at most `limit` printable characters."""
    line = " ".join(text[: 4 * limit].split())
    printable = "".join(char if char.isprintable() else "\N{REPLACEMENT CHARACTER}" for char in line)
    return printable if len(printable) <= limit else printable[: limit - 3] + "..."


def sentence(text: str) -> str:
    return clean(text).rstrip(".") + "."
