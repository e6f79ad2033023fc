"""Whether the Deployment of an installation without Knative is at work."""

from collections.abc import Iterator

from usher_cli.commands.doctor.installation import Installation
from usher_cli.console.findings import Finding, failed, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_cli.installation.deployed import NAME, REINSTALL, why_not_rolled_out


def check(installation: Installation) -> Iterator[Finding]:
    if installation.deployment is None:
        yield skipped("Usher is not installed as a Deployment.")
        return
    name = f"The Deployment {installation.namespace}/{NAME}"
    faults = []
    if why := why_not_rolled_out(installation.deployment):
        remedy = f"See `kubectl logs -n {installation.namespace} deployment/{NAME}`, and its pod's Events."
        faults.append(failed(f"{name} is not ready: {why}.", remedy))
    wanted = {each.resource.qualified_name for each in installation.subscriptions}
    if unwatched := wanted - installation.watched_by_deployment:
        faults.append(failed(f"{name} does not watch {first_few(unwatched)}.", REINSTALL))
    if installation.service is not None:
        faults.append(warning(f"{name} and the Knative Service both do Usher's work.", REINSTALL))
    yield from faults or [ok(f"{name} is ready, and watches all {len(wanted)} resources.")]
