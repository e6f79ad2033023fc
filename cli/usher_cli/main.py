"""The entry point of the `usher` command."""

import importlib
import re
import sys
from typing import Any

import click
from click.shell_completion import ShellComplete

from usher_core import __version__
from usher_core.model.errors import ClusterError
from usher_core.model.text import clean
from usher_functions.imports import fast_imports

# Each command has its summary here, so that `usher --help` need not import them all.
COMMANDS = {
    "demo": "Watch Usher queue, start, grow and shrink jobs in a sandbox.",
    "doctor": "Check an installation, and say how to repair it.",
    "explain": "Say why a job has not started, and what to do.",
    "fair-sharing": "Work with Kueue's admission fair sharing.",
    "install": "Install or upgrade Usher.",
    "kind": "Work with descriptions of other kinds of job.",
    "list": "List queued jobs, with why each is where it is.",
    "plan": "Show what jobs would ask of Kueue, and whether they would start.",
    "record": "Write the cluster's events as JSON Lines, until interrupted.",
    "replay": "Play a capture in a sandbox, and show what Usher does.",
    "sandbox": "Run a throwaway Kubernetes API server on loopback.",
    "serve": "Run the functions on loopback, against the current cluster.",
    "top": "Show how full each queue is, who holds it and who waits.",
    "uninstall": "Remove Usher, its Workloads and its marks.",
    "usage": "Add up the quota that jobs, teams and queues have held.",
    "wait": "Wait for a job, through queueing and preemption.",
}
_WITHOUT_KINDS = ("fair-sharing", "kind", "sandbox")

# `-A` may lead a bundle of short flags, as in `-Ao json`.
_BEFORE_ITS_VALUE = re.compile(r"-A?[no]|--(namespace|context|kubeconfig|output)")
_COMPLETE = re.compile(r"-A|--all-namespaces|-A?[no].+|--(namespace|context|kubeconfig|output)=.*")
_SHORT_WITH_EQUALS = re.compile(r"^(-A?[no])=(?=.)")


class _Commands(click.Group):
    """The group of subcommands. It imports each only when needed, and prints expected failures briefly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        module = f"usher_cli.commands.{name}.command"
        if module not in sys.modules:
            with fast_imports():
                importlib.import_module(module)
        command: click.Command = getattr(sys.modules[module], name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, subcommands_first(ctx, args))

    def invoke(self, ctx: click.Context) -> Any:
        # This is imported here, since it brings pydantic with it.
        from usher_core.model.settings import InvalidSettings

        try:
            return super().invoke(ctx)
        except InvalidSettings as fault:
            # The error for a kind's description has one line for each mistake.
            raise click.ClickException("\n".join(map(clean, str(fault).splitlines()))) from fault
        except ClusterError as fault:
            raise click.ClickException(clean(str(fault))) from fault


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__)
@click.pass_context
def usher(ctx: click.Context) -> None:
    """Queue Spark applications through Kueue.

    Commands find the cluster as kubectl does: by --kubeconfig, KUBECONFIG, ~/.kube/config, and then a pod's
    ServiceAccount. `kubectl usher` works too. Name a job as KIND/NAME, and add the group if two kinds have a
    job of that name, as in sparkapp.spark.apache.org/report.

    \b
    For completion, add one of these to your shell's startup file:
      eval "$(_USHER_COMPLETE=bash_source usher)"
      eval "$(_USHER_COMPLETE=zsh_source usher)"
      _USHER_COMPLETE=fish_source usher | source
    """
    if ctx.invoked_subcommand not in _WITHOUT_KINDS:
        # Load the kinds now, so that a bad description fails before a server starts or output begins.
        importlib.import_module("usher_core.kinds").installed_kinds()


def kubectl_usher() -> None:
    """Run `usher` as `kubectl-usher`, the name by which kubectl finds a plugin."""
    usher(prog_name="kubectl usher", complete_var="_KUBECTL_USHER_COMPLETE")


def kubectl_complete() -> None:
    """Complete the words that kubectl passes: print one candidate per line, then a Cobra directive."""
    *words, typed = sys.argv[1:] or [""]
    items = ShellComplete(usher, {}, "kubectl usher", "").get_completions(words, typed)
    candidates = [item.value for item in items if item.type == "plain"]
    offer_files = len(candidates) < len(items)
    click.echo("\n".join([*candidates, ":0" if offer_files else ":4"]))


def subcommands_first(ctx: click.Context, args: list[str]) -> list[str]:
    """Return the arguments with the common flags moved to just after the innermost subcommand.

    kubectl takes these flags before a subcommand as well as after it, and so does `usher`. A flag that is
    repeated later still wins. With no subcommand, as before `--help`, the flags are dropped.
    """
    command: click.Command | None = ctx.command
    names: list[str] = []
    flags: list[str] = []
    rest = _without_equals(args)
    while isinstance(command, click.Group):
        while rest and 0 < (width := _width(rest[0])) <= len(rest):
            flags, rest = flags + rest[:width], rest[width:]
        command = command.get_command(ctx, rest[0]) if rest else None
        if command is None:
            return names + rest
        names.append(rest.pop(0))
    return names + flags + rest


def _without_equals(args: list[str]) -> list[str]:
    """Rewrite `-o=json` as `-ojson`. kubectl drops that sign, while click keeps it in the value."""
    end = args.index("--") if "--" in args else len(args)
    return [_SHORT_WITH_EQUALS.sub(r"\1", arg) for arg in args[:end]] + args[end:]


def _width(arg: str) -> int:
    """Return how many arguments a common flag takes up, or 0 if `arg` is no common flag."""
    if _BEFORE_ITS_VALUE.fullmatch(arg):
        return 2
    return 1 if _COMPLETE.fullmatch(arg) else 0
