"""Checks that Usher is at work: the sweep is recent, and the FairSharingPolicy and Deployment are ready."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from usher_cli.commands.doctor.installation import Installation
from usher_cli.console.findings import Finding, failed, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_cli.installation.deployed import NAME, REINSTALL, why_not_rolled_out
from usher_core.fair_sharing.names import POLICY
from usher_core.model.manifest import Manifest, dig
from usher_core.model.text import clean, sentence
from usher_core.sweep.lease import FAILURE_ANNOTATION, lease_ref

STALE_AFTER = timedelta(minutes=15)
"""The age at which the last sweep counts as overdue. The shipped alert uses the same age."""


def check_sweep(installation: Installation) -> Iterator[Finding]:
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


def check_fair_sharing(installation: Installation) -> Iterator[Finding]:
    policy = installation.get(POLICY)
    if policy is None:
        yield skipped("There is no FairSharingPolicy.")
    elif why := why_not_ready(policy):
        remedy = "Check that the fair-sharing component is installed, and read the policy's status."
        yield failed(f"{POLICY} is not Ready: {why}.", remedy)
    else:
        yield ok(f"{POLICY} is Ready.")


def why_not_ready(manifest: Manifest) -> str:
    """Return why the object's Ready condition is not true and up to date, or "" if it is."""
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


def check_deployment(installation: Installation) -> Iterator[Finding]:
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
