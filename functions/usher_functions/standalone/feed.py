"""Does for the functions all that Knative Eventing would: watches, delivery and sweeps."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from usher_core.client.cluster import Cluster
from usher_core.model.settings import Settings
from usher_functions.standalone.broker import Broker
from usher_functions.standalone.events import NO_ANSWER, Event, Message, Sink, ping_event
from usher_functions.standalone.source import Source
from usher_functions.subscriptions import Subscription

DRAIN_SECONDS = 20
"""How long a pod that is stopping goes on delivering its backlog."""

_FIRST_PAUSE_SECONDS = 1.0


class Sweeper:
    """Stands in for Knative's PingSource, and follows each sweep to its end before it starts the next.

    Its events bypass the Broker, so that no backlog can delay a sweep.
    """

    def __init__(self, url: str, period_seconds: float, warn: Callable[[str], None]) -> None:
        self.ended: float | None = None
        """When the last whole sweep ended, by the monotonic clock."""
        self.unanswered_since: float | None = None
        """When the oldest unanswered request was sent, or None if the function has answered."""
        self._sink = Sink(url)
        self._period_seconds = period_seconds
        self._warn = warn
        self._wanted = threading.Event()
        self._stopped = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._sweep_for_ever, daemon=True).start()

    def sweep_soon(self) -> None:
        """Ask for a sweep now, or after the one under way, which may already have passed what changed."""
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


@dataclass(frozen=True)
class Feed:
    source: Source
    broker: Broker
    sweeper: Sweeper

    def drain(self, seconds: float) -> bool:
        """Stop taking events, and return whether those in the backlog were delivered in time."""
        self.source.stop()
        self.sweeper.stop()
        return self.broker.drain(seconds)


@contextmanager
def feeding(
    url: str,
    cluster: Cluster,
    settings: Settings,
    subscriptions: Iterable[Subscription],
    sweep_seconds: float,
    warn: Callable[[str], None],
) -> Iterator[Feed]:
    """Send the function at `url` its watched events and its sweeps, for the length of a `with` block."""
    with ExitStack() as cleanup:
        broker = cleanup.enter_context(Broker(url, warn))
        sweeper = Sweeper(url, sweep_seconds, warn)
        cleanup.callback(sweeper.stop)

        def publish(event: Event) -> None:
            # One watch of all namespaces also covers a chosen one that is created later.
            if not event["namespace"] or settings.manages(event["namespace"]):
                broker.publish(event)

        source = Source(cluster, publish, warn, after_gap=sweeper.sweep_soon)
        cleanup.callback(source.stop)
        source.start(subscriptions)
        # The first sweep follows the start of the watches, so no change falls between the two.
        sweeper.start()
        yield Feed(source, broker, sweeper)
