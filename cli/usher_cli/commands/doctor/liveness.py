"""Whether the functions act."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from usher_cli.commands.doctor.installation import Installation
from usher_cli.console.findings import Finding, failed, ok, skipped, warning
from usher_cli.installation.deployed import NAME
from usher_core.fair_sharing.names import POLICY
from usher_core.model.manifest import Manifest, dig
from usher_core.model.text import clean, sentence
from usher_core.sweep.lease import FAILURE_ANNOTATION, lease_ref

STALE_AFTER = timedelta(minutes=15)
"""Three sweeps, as in the shipped alert."""


def sweep(installation: Installation) -> Iterator[Finding]:
    runner = "Deployment" if installation.deployment else "Service"
    logs = f"the logs of the {runner} {installation.namespace}/{NAME}"
    remedy = f"Read {logs}." if installation.deployment else f"Read {logs}, and check the PingSource sweep."
    lease = installation.get(lease_ref(installation.settings))
    if failure := dig(lease, "metadata", "annotations", FAILURE_ANNOTATION):
        remedy = f"Repair that; {logs} name every job that failed."
        yield failed(f"The last sweep failed. {sentence(failure)}", remedy)
        return
    renewed = dig(lease, "spec", "renewTime")
    if renewed is None and installation.new:
        yield warning("The first sweep has not completed yet.", "Run `usher doctor` in a few minutes.")
        return
    if renewed is None:
        patience = "" if installation.deployment else "A new installation needs two minutes. "
        yield failed("No sweep has completed.", f"{patience}{remedy}")
        return
    age = max(datetime.now(UTC) - datetime.fromisoformat(renewed), timedelta())
    message = f"The last sweep ended {age // timedelta(minutes=1)} min ago."
    yield failed(message, remedy) if age > STALE_AFTER else ok(message)


def fair_sharing(installation: Installation) -> Iterator[Finding]:
    policy = installation.get(POLICY)
    if policy is None:
        yield skipped("There is no FairSharingPolicy.")
    elif why := why_not_ready(policy):
        remedy = "Check that the fair-sharing component is installed, and read the policy's status."
        yield failed(f"{POLICY} is not Ready: {why}.", remedy)
    else:
        yield ok(f"{POLICY} is Ready.")


def why_not_ready(manifest: Manifest) -> str:
    conditions = dig(manifest, "status", "conditions") or ()
    ready: Manifest = next((each for each in conditions if each["type"] == "Ready"), {})
    if not ready:
        return "nothing has reported on it"
    seen = ready.get("observedGeneration") or dig(manifest, "status", "observedGeneration")
    if seen and seen < manifest["metadata"]["generation"]:
        return "its latest change has not been seen"
    if ready["status"] == "True":
        return ""
    return clean(ready.get("message") or ready.get("reason") or "no reason is given", 400).rstrip(".")
