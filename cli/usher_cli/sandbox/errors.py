"""What the sandbox fails with."""

import click


class SandboxError(click.ClickException):
    """A failure of the sandbox, with its cause and remedy. Click prints it without a traceback."""
