"""What is worked out from a client's answers. It is kept by the client, and so lasts as long as they do."""

from collections.abc import Callable, Hashable
from typing import TypeVar, cast

T = TypeVar("T")


class Memo:
    def __init__(self) -> None:
        self._values: dict[Hashable, object] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        """The key has to name all that the value depends on, other than the client."""
        if key not in self._values:
            self._values[key] = compute()
        return cast(T, self._values[key])
