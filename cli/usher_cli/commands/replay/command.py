"""The options and the help of `usher replay`, and the start of its sandbox and functions."""

from pathlib import Path
from typing import BinaryIO

import click

from usher_cli.commands.replay.capture import read_capture
from usher_cli.commands.replay.replayer import Replayer, Result
from usher_cli.console.options import crds_option
from usher_cli.console.output import note, say
from usher_cli.sandbox import Sandbox
from usher_cli.sandbox.functions import confined_functions


@click.command()
@click.argument("file", type=click.File("rb"))
@crds_option
def replay(file: BinaryIO, crds: tuple[Path, ...]) -> None:
    """Play a capture in a throwaway sandbox, and show what Usher does.

    FILE holds one structured CloudEvent on each line, as `usher record` writes them; `-` is stdin. Your own
    cluster is never touched. It prints what Usher did for each event, and then the final state of each job.

    Copied from the capture are users' changes, operators' statuses, pods, and Kueue's decisions, such as
    admissions and evictions. Usher's own writes are not copied, because Usher has to make them again: its
    marks, starts and stops, and its ungating and deleting of pods. No sweep is added. A capture has no
    queues, so extra executors may be grouped and ranked differently than they were in the cluster.

    The exit status is 1 if the sandbox refused an object, or a function did not accept an event. If an object
    was refused, pass the cluster's own CRDs with --crds. For a described kind, pass its CRD and set
    USHER_KINDS_DIR.

    \b
    Examples:
      usher replay examples/captures/queue-and-admit.jsonl
      usher replay incident.jsonl --crds kueue/config/components/crd/bases
    """
    capture = read_capture(file, getattr(file, "name", "<stdin>"))
    with Sandbox(crds, progress=note) as sandbox, confined_functions(sandbox.kubeconfig) as functions:
        replayer = Replayer(sandbox.cluster, functions)
        results = replayer.play(capture)
        say()
        replayer.say_final_state()
    say()
    say("Events: " + ", ".join(f"{results[result]} {result}" for result in Result) + ".")
    if results[Result.FAILED]:
        raise SystemExit(1)
