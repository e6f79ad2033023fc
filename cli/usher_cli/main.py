"""The entry point of the `usher` command."""

import importlib
import sys
from typing import Any

import click
from click.shell_completion import ShellComplete

from usher_cli.console.flags import subcommands_first
from usher_core.model.errors import ClusterError
from usher_core.model.settings import InvalidSettings
from usher_core.model.text import clean

COMMANDS = (
    "demo",
    "doctor",
    "explain",
    "fair-sharing",
    "install",
    "kind",
    "list",
    "plan",
    "record",
    "replay",
    "sandbox",
    "serve",
    "uninstall",
    "wait",
)
_WITHOUT_KINDS = ("fair-sharing", "kind", "sandbox")


class _Commands(click.Group):
    """Imports a subcommand only when it runs, and turns expected failures into one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        name = cmd_name.replace("-", "_")
        command: click.Command = getattr(importlib.import_module(f"usher_cli.commands.{name}.command"), name)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, subcommands_first(ctx, args))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InvalidSettings as fault:
            # A description's mistakes come one to a line.
            raise click.ClickException("\n".join(map(clean, str(fault).splitlines()))) from fault
        except ClusterError as fault:
            raise click.ClickException(clean(str(fault))) from fault


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kueue-usher")
@click.pass_context
def usher(ctx: click.Context) -> None:
    """Queue Spark applications through Kueue."""
    if ctx.invoked_subcommand not in _WITHOUT_KINDS:
        # A bad description then ends the command before it starts a server or prints half an answer.
        importlib.import_module("usher_core.kinds").installed_kinds()


def kubectl_usher() -> None:
    """The same command, under the name by which kubectl finds a plugin."""
    usher(prog_name="kubectl usher", complete_var="_KUBECTL_USHER_COMPLETE")


def kubectl_complete() -> None:
    """kubectl passes the words so far, and expects a candidate per line, then a directive of Cobra's."""
    *words, typed = sys.argv[1:] or [""]
    items = ShellComplete(usher, {}, "kubectl usher", "").get_completions(words, typed)
    candidates = [item.value for item in items if item.type == "plain"]
    offer_files = len(candidates) < len(items)
    click.echo("\n".join([*candidates, ":0" if offer_files else ":4"]))
