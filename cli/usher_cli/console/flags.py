"""kubectl takes its common flags before a subcommand as well as after it, and so does `usher`."""

import re

import click

# `-A` may lead a bundle of short flags, as in `-Ao json`.
_BEFORE_ITS_VALUE = re.compile(r"-A?[no]|--(namespace|context|kubeconfig|output)")
_COMPLETE = re.compile(r"-A|--all-namespaces|-A?[no].+|--(namespace|context|kubeconfig|output)=.*")
_SHORT_WITH_EQUALS = re.compile(r"^(-A?[no])=(?=.)")


def subcommands_first(ctx: click.Context, args: list[str]) -> list[str]:
    """Return the arguments with the common flags moved to just after the innermost subcommand.

    One that is repeated later thus still wins. With no subcommand, as before `--help`, they are dropped.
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
    """Return how many arguments a common flag takes up, or 0 if this is none."""
    if _BEFORE_ITS_VALUE.fullmatch(arg):
        return 2
    return 1 if _COMPLETE.fullmatch(arg) else 0
