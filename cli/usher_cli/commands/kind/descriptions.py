"""Reads the kind descriptions that a command is given, and checks that they can be deployed."""

from collections.abc import Sequence

import click

from usher_cli.commands.kind.policy import unfit_for_policy
from usher_cli.console.manifests import Fault, read_files
from usher_core.kinds import BUILT_IN
from usher_core.kinds.described import DescribedKind, InvalidDescription
from usher_core.kinds.described.loading import DescriptionFile, parse, refuse_second
from usher_core.model.text import clean


def read_descriptions(paths: Sequence[str]) -> tuple[list[DescriptionFile], list[str]]:
    """Return the valid descriptions at the paths, and a message for each mistake in the others."""
    files: list[DescriptionFile] = []
    mistakes: list[str] = []
    for read in dict.fromkeys(read_files(paths)):
        if isinstance(read, Fault):
            mistakes.append(read.message)
            continue
        try:
            file = parse(read.name, read.text)
            refuse_second(file, files, BUILT_IN)
            files.append(file)
        except InvalidDescription as invalid:
            mistakes += str(invalid).splitlines()
    return files, mistakes


def deployable(files: Sequence[DescriptionFile]) -> dict[DescribedKind, str]:
    """Return the text of each kind's file. Raises if a kind can have no admission policy."""
    for file in files:
        if mistakes := unfit_for_policy(file.kind.description):
            raise click.ClickException("\n".join(clean(f"{file.name}: {m} Do without it.") for m in mistakes))
    return {file.kind: file.text for file in files}
