"""Plays Knative's PingSource, and follows each sweep to its end."""

import threading
import time
from collections.abc import Callable

from usher_functions.standalone.delivery import NO_ANSWER, Message, Sink
from usher_functions.standalone.events import ping_event

_FIRST_PAUSE_SECONDS = 1.0


class Sweeper:
    """Runs one sweep at a time. It goes around the Broker, so that no backlog can hold a sweep up."""

    def __init__(self, url: str, period_seconds: float, warn: Callable[[str], None]) -> None:
        self.ended: float | None = None
        """When the last whole sweep ended, by the monotonic clock."""
        self.unanswered_since: float | None = None
        """Since when the function has owed an answer."""
        self._sink = Sink(url)
        self._period_seconds = period_seconds
        self._warn = warn
        self._wanted = threading.Event()
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._sweep_for_ever, daemon=True).start()

    def sweep_soon(self) -> None:
        """A sweep that is under way may have passed what changed, so another follows it."""
        self._wanted.set()

    def stop(self) -> None:
        self._stopped.set()
        self._wanted.set()
        self._sink.close()

    def _sweep_for_ever(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while not self._stopped.is_set():
            self._wanted.clear()
            if self._sweep():
                self.ended, pause = time.monotonic(), _FIRST_PAUSE_SECONDS
                self._wanted.wait(self._period_seconds)
            else:
                self._wanted.wait(pause)
                pause = min(2 * pause, self._period_seconds)

    def _sweep(self) -> bool:
        message: Message | None = Message.of(ping_event())
        while message is not None and not self._stopped.is_set():
            self.unanswered_since = self.unanswered_since or time.monotonic()
            answer = self._sink.send(message)
            if answer.status != NO_ANSWER:
                self.unanswered_since = None
            if not answer.accepted:
                self._warn(f"A sweep got {answer}, and will start over.")
                return False
            message = answer.reply
        return message is None
