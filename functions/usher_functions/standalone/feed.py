"""All that Knative Eventing does for the functions: watches, delivery and sweeps."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from usher_core.client.cluster import Cluster
from usher_core.model.settings import Settings
from usher_functions.standalone.broker import Broker
from usher_functions.standalone.events import Event
from usher_functions.standalone.source import Source
from usher_functions.standalone.sweeper import Sweeper
from usher_functions.subscriptions import Subscription


@dataclass(frozen=True)
class Feed:
    source: Source
    broker: Broker
    sweeper: Sweeper

    def drain(self, seconds: float) -> bool:
        """Takes no further event. Returns whether those that it has were delivered in time."""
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
