"""The help of `usher demo`, and the start of its sandbox and functions."""

import click

from usher_cli.commands.demo.timeline import Timeline
from usher_cli.console.output import note
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.functions import confined_functions
from usher_functions.standalone.broker import Broker
from usher_functions.standalone.source import Source
from usher_functions.subscriptions import subscriptions


@click.command()
def demo() -> None:
    """Watch Usher queue, prioritize, start, grow and shrink Spark applications.

    The real functions run over HTTP against a throwaway Kubernetes API server. Scripted writes
    play Kueue, Spark, its operator and the kubelet, and their lines are marked with *. Your own cluster
    is never touched. The exit status is 1 if a step does not happen.
    """
    with (
        Sandbox(progress=note) as sandbox,
        confined_functions(sandbox.kubeconfig) as functions,
        Broker(functions.url, note) as broker,
    ):
        # Kinds that the demo does not use may lack a CRD here, which is not worth a warning.
        source = Source(sandbox.cluster, broker.publish, warn=lambda _: None)
        try:
            source.start(subscriptions())
            Timeline(sandbox.cluster, functions).run()
        finally:
            source.stop()
