"""Runs the functions on the pod's loopback, and feeds them the events that Knative would send."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress

import click

from usher_core.client.cluster import Cluster
from usher_core.model.errors import ClusterError
from usher_core.model.settings import InvalidSettings, Settings
from usher_functions import logs
from usher_functions.logs import log
from usher_functions.standalone.feed import DRAIN_SECONDS, feeding
from usher_functions.standalone.function_server import ServerFailed, function_server
from usher_functions.standalone.probes import SWEEP_SECONDS, Monitor, serving_probes
from usher_functions.subscriptions import Subscription, subscriptions

_CHECK_SECONDS = 0.2


@click.command()
@click.option("--probe-address", required=True, help="The pod's IP address.")
@click.option("--watch", "names", multiple=True, required=True, help="A resource, as PLURAL.GROUP.")
def main(probe_address: str, names: Sequence[str]) -> None:
    logs.configure()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            _run(probe_address, _subscriptions(names))
    except ServerFailed as fault:
        log.error("The functions' process %s. Its lines above may say why.", fault)
        raise SystemExit(1) from None
    except (InvalidSettings, ClusterError) as fault:
        log.error("%s", fault)
        raise SystemExit(1) from None


def _subscriptions(names: Sequence[str]) -> list[Subscription]:
    known = {each.resource.qualified_name: each for each in subscriptions(with_fair_sharing=True)}
    if unknown := [name for name in names if name not in known]:
        raise InvalidSettings(
            f"Cannot watch {', '.join(unknown)}: USHER_KINDS_DIR has no description of it. "
            "Run `usher install --without-knative` again, with your descriptions."
        )
    return [known[name] for name in names]


def _run(probe_address: str, wanted: Sequence[Subscription]) -> None:
    settings = Settings.from_environment(os.environ)
    cluster = Cluster.from_environment(settings.api_timeout_seconds)
    with (
        function_server(os.environ) as server,
        feeding(server.url, cluster, settings, wanted, SWEEP_SECONDS, log.warning) as feed,
    ):
        monitor = Monitor(cluster, settings, feed)
        with serving_probes(probe_address, monitor.health), suppress(KeyboardInterrupt):
            log.info("Serving at %s, watching %s.", server.url, cluster.host)
            while True:
                feed.source.wait(_CHECK_SECONDS)
                server.check()
                monitor.update()
        log.info("Stopping, once the waiting events are delivered.")
        if not feed.drain(DRAIN_SECONDS):
            log.warning("Some events were not delivered. The next pod's first sweep makes up for them.")


main()
