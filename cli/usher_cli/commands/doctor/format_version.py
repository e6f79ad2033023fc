"""Whether this release understands what is installed and stored."""

from collections.abc import Iterator

from usher_cli.commands.doctor.installation import Installation
from usher_cli.console.findings import Finding, failed, ok, warning
from usher_cli.console.output import first_few
from usher_cli.installation.installed import find_installed
from usher_cli.installation.newer_state import is_newer, why_too_new
from usher_core.model.names import FORMAT_LABEL, FORMAT_VERSION
from usher_core.model.selector import ALL

_USE_IT = "Use that release's `usher` command and image."


def check(installation: Installation) -> Iterator[Finding]:
    if cause := why_too_new(installation.cluster, find_installed(installation.cluster)):
        yield failed(cause, _USE_IT)
    elif jobs := list(_newer_jobs(installation)):
        cause = f"The label {FORMAT_LABEL} says that a later release of Usher marked {first_few(jobs)}."
        yield warning(cause, f"{_USE_IT} If the label was copied from elsewhere, remove it.")
    else:
        yield ok(f"Nothing is of a later format version than {FORMAT_VERSION}.")


def _newer_jobs(installation: Installation) -> Iterator[str]:
    selector = ALL.has(FORMAT_LABEL).differs(FORMAT_LABEL, str(FORMAT_VERSION))
    for kind in installation.enabled_kinds:
        for job in filter(is_newer, installation.find(kind.resource, selector=selector)):
            yield f"{kind.resource.kind} {job['metadata']['namespace']}/{job['metadata']['name']}"
