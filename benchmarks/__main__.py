"""`make bench`: prints one table of figures, all from this run."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from pathlib import Path

import click

from benchmarks import cold_start, commands, counts, knative, memory, peer, rig, scale
from benchmarks.elastic import cost, delays, job_times, shares, start_and_eviction, ungating
from benchmarks.rig import Row
from usher_cli.sandbox.binaries import find_binaries

PARTS = (
    *("mixes", "shares", "ungating", "large-jobs", "executor-cost", "lists"),
    *("peer", "broker", "scale-bounds", "cold-start", "counts", "scale", "memory", "commands"),
)
_EXISTING = click.Path(exists=True, path_type=Path)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--kueue", envvar="USHER_KUEUE_BIN", type=_EXISTING, show_envvar=True, help="Kueue's manager.")
@click.option(
    "--crds", envvar="USHER_KUEUE_CRDS", type=_EXISTING, show_envvar=True, help="Kueue's and Kubeflow's CRDs."
)
@click.option(
    "--adapter",
    envvar="USHER_ADAPTER_BIN",
    type=_EXISTING,
    show_envvar=True,
    help="Knative's ApiServerSource adapter.",
)
@click.option("--rounds", default=3, show_default=True, help="Of each integration, in turn.")
@click.option("--seed", default=1, show_default=True, help="For the mixes with random arrivals.")
@click.option(
    "--plot",
    envvar="USHER_BENCH_PLOT",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    show_envvar=True,
    help="An SVG file for the quota over time in the first mix.",
)
def main(
    parts: tuple[str, ...],
    kueue: Path | None,
    crds: Path | None,
    adapter: Path | None,
    rounds: int,
    seed: int,
    plot: Path | None,
) -> None:
    if adapter:
        _isolate_network()
    shared = rig.ROOT.parent / "shared/upstream/crds"
    crds = crds or (shared if shared.is_dir() else None)
    click.echo(f"{os.cpu_count()} cores, Python {sys.version.split()[0]}")
    if kueue and crds:
        source = "Knative's adapter, wired straight to the function" if adapter else "usher serve --watch"
        click.echo(f"Under a real Kueue, events are delivered by {source}.")
    else:
        click.echo("The parts with a real Kueue are left out: set USHER_KUEUE_BIN and USHER_KUEUE_CRDS.")
    if not (kueue and os.environ.get("USHER_KNATIVE_BIN")):
        click.echo("`broker` and `scale-bounds` need Kueue and Knative, so they are left out.")
    click.echo("\n| Measure | Target | Result | Met |\n|---|---|---|---|")
    for row in _rows(parts or PARTS, kueue, crds, adapter, rounds, seed, plot):
        verdict = {True: "yes", False: "**no**", None: ""}[row.met]
        click.echo(f"| {row.measure} | {row.target} | {row.result} | {verdict} |")


def _rows(
    parts: tuple[str, ...],
    kueue: Path | None,
    crds: Path | None,
    adapter: Path | None,
    rounds: int,
    seed: int,
    plot: Path | None,
) -> Iterator[Row]:
    if kueue and crds:
        with_kueue: dict[str, Callable[[], Iterable[Row]]] = {
            "mixes": lambda: job_times.compare(crds, kueue, adapter, seed, plot),
            "shares": lambda: shares.measure(crds, kueue, adapter),
            "ungating": lambda: ungating.measure(crds, kueue, adapter, rounds),
            "large-jobs": lambda: ungating.measure_large_jobs(crds, kueue, adapter),
            "executor-cost": lambda: chain(cost.measure(crds, kueue), delays.measure(crds, kueue, adapter)),
            "lists": lambda: start_and_eviction.measure(crds, kueue),
            "peer": lambda: peer.compare(crds, kueue, adapter, rounds),
        }
        yield from (row for part, rows in with_kueue.items() if part in parts for row in rows())
    if kueue and os.environ.get("USHER_KNATIVE_BIN"):
        yield from knative.measure_urgent_job() if "broker" in parts else ()
        yield from knative.measure_bounds() if "scale-bounds" in parts else ()
    if "cold-start" in parts or "counts" in parts:
        with rig.control_plane([crds] if crds else [], audit=True) as sandbox:
            yield from cold_start.measure(sandbox) if "cold-start" in parts else ()
            yield from counts.measure(sandbox) if "counts" in parts else ()
    if "scale" in parts:
        yield from scale.measure()
    if "memory" in parts:
        yield from memory.measure()
    if "commands" in parts:
        yield from commands.measure()


def _isolate_network() -> None:
    """The adapter listens on every interface and has no setting against that, so it gets only loopback."""
    if os.environ.get("USHER_BENCH_ISOLATED"):
        return
    # The control plane may have to be downloaded, which needs the real network.
    find_binaries(lambda progress: click.echo(progress, err=True))
    script = 'ip link set lo up && USHER_BENCH_ISOLATED=1 exec "$@"'
    os.execvp("unshare", ["unshare", "--map-root-user", "--net", "sh", "-c", script, "sh", *sys.orig_argv])


main()
