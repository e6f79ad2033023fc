"""Checks that each namespace's default queue and labels take effect, and that no job there runs unqueued."""

from collections.abc import Iterator

from usher_cli.commands.doctor.admission_policies import not_denying, not_mutating
from usher_cli.commands.doctor.installation import CannotLook, Installation
from usher_cli.console.findings import Finding, failed, ok, skipped, warning
from usher_cli.console.output import first_few
from usher_cli.inspection.unqueued import survey
from usher_cli.installation.deployed import ENABLE_MUTATING, REINSTALL
from usher_cli.installation.pod_policies import SPARK_PODS_POLICY, policy_suffix
from usher_core.kinds import installed_kinds
from usher_core.model import names
from usher_core.model.manifest import dig
from usher_core.model.resources import NAMESPACES
from usher_core.model.text import suggestion

_VALUES = {names.QUEUEING_LABEL: names.QUEUEING_REQUIRED, names.HOLD_LABEL: names.HOLD_PODS}
_PREFIX = "kueue-usher.dev/"
_REQUIRED_PODS_POLICY = "usher-required-pods"


def check_defaults_and_labels(installation: Installation) -> Iterator[Finding]:
    labels = {
        each["metadata"]["name"]: dig(each, "metadata", "labels") or {}
        for each in installation.all_of(NAMESPACES)
    }
    required, queueing_pods = (
        {name for name, own in labels.items() if own.get(key) == value} for key, value in _VALUES.items()
    )
    managed = installation.managed_namespaces
    faults = [fault for name, own in labels.items() for fault in _mistyped_labels(name, own)]
    if unmanaged := (required | queueing_pods) - managed:
        remedy = "Add it to `usher install --namespaces`, or take the label off."
        faults.append(failed(f"Usher does not manage {first_few(unmanaged)}, so its label is void.", remedy))
    defaulting = managed & installation.with_default_queue
    faults += _default_queue_faults(installation, defaulting)
    faults += _required_queueing_faults(installation, required & managed)
    faults += _hold_label_faults(installation, queueing_pods & managed)
    counts = {"a default queue": defaulting, "queueing required": required, "pods held": queueing_pods}
    summary = "; ".join(f"{first_few(each)}: {what}" for what, each in counts.items() if each)
    yield from faults or [
        ok(f"{summary}." if summary else "No namespace has a default queue or Usher's labels.")
    ]


def check_unqueued(installation: Installation) -> Iterator[Finding]:
    manages = installation.settings.manages
    result = survey(
        installation.cluster, [k for k in installed_kinds() if installation.definition(k.resource)]
    )
    if result.unseen:
        unseen = first_few(each.qualified_name for each in result.unseen)
        raise CannotLook(f"You may not list {unseen}. Run it as someone who may.")
    found = [each.ref for each in result.found if manages(each.ref.namespace)]
    if found:
        listed = first_few(f"{ref.resource.kind} {ref.namespace}/{ref.name}" for ref in found)
        remedy = "Let each end, or submit it again. `usher list -A` shows them all."
        yield warning(f"Outside quota, where jobs should be queued: {listed}.", remedy)
    elif any(map(manages, result.namespaces)):
        yield ok("Nothing runs unqueued where there is a default queue, or queueing is required.")
    else:
        yield skipped("No namespace has a default queue, or requires queueing.")


def _mistyped_labels(namespace: str, labels: dict[str, str]) -> Iterator[Finding]:
    for key, value in labels.items():
        if key in _VALUES and value != _VALUES[key]:
            message = f"Namespace {namespace} has {key}={value}, which does nothing."
            yield failed(message, f"Set it to {_VALUES[key]}, or take the label off.")
        elif key.startswith(_PREFIX) and key not in _VALUES:
            # Labels are compared without their common prefix, which would make any two seem alike.
            known = [each.removeprefix(_PREFIX) for each in _VALUES]
            if hint := suggestion(key.removeprefix(_PREFIX), known):
                yield failed(f"Namespace {namespace} has the label {key}, which does nothing.", hint)


def _default_queue_faults(installation: Installation, namespaces: set[str]) -> Iterator[Finding]:
    if namespaces and not installation.mutating:
        yield warning(
            f"The LocalQueue default in {first_few(namespaces)} gets only jobs that name it, since the "
            "cluster serves no MutatingAdmissionPolicy.",
            f"{ENABLE_MUTATING}, and run `usher install` again.",
        )
        return
    for kind in installation.enabled_kinds if namespaces else ():
        policy = f"usher-default-queue-{policy_suffix(kind.resource)}"
        if lacking := not_mutating(installation, policy, namespaces, with_param=True):
            yield warning(
                f"{kind.resource.qualified_name} gets no default queue in {first_few(lacking)}, "
                f"where no policy {policy} is bound.",
                "Run `usher install` again, or add its component from default-queue.",
            )


def _required_queueing_faults(installation: Installation, namespaces: set[str]) -> Iterator[Finding]:
    if not namespaces:
        return
    guarded = {
        f"usher-required-{policy_suffix(kind.resource)}": kind.resource.qualified_name
        for kind in installation.enabled_kinds
    }
    for policy, what in (guarded | {_REQUIRED_PODS_POLICY: "Spark's pods"}).items():
        if lacking := not_denying(installation, policy, namespaces):
            message = (
                f"{what} can run unqueued in {first_few(lacking)}, where no policy {policy} denies that."
            )
            yield failed(message, REINSTALL)
    for kind in installed_kinds():
        # An application's driver is a Spark pod, whatever made it.
        unguarded = kind not in installation.enabled_kinds and kind.resource.kind != "SparkApplication"
        if unguarded and installation.definition(kind.resource):
            yield warning(
                f"{kind.resource.qualified_name} can run unqueued in {first_few(namespaces)}, since Usher is "
                "not installed for it.",
                "Run `usher install`, which adds the kind or says why it cannot. Or deny it in RBAC.",
            )
    if queueless := namespaces - {queue["namespace"] for queue in installation.local_queues}:
        message = f"Queueing is required in {first_few(queueless)}, where there is no LocalQueue to run in."
        yield warning(message, "Create one. If it is named default, jobs need not name it.")


def _hold_label_faults(installation: Installation, namespaces: set[str]) -> Iterator[Finding]:
    if not namespaces:
        return
    label = f"{names.HOLD_LABEL}={names.HOLD_PODS}"
    if lacking := not_mutating(installation, SPARK_PODS_POLICY, namespaces):
        install = "`usher install --spark-submit`, or take the label off."
        remedy = f"Run {install}" if installation.mutating else f"{ENABLE_MUTATING}. Then run {install}"
        yield failed(f"Nothing queues driver pods in {first_few(lacking)}, which has {label}.", remedy)
    elif lacking := namespaces - installation.with_default_queue:
        message = f"Despite {label}, only drivers that name a queue are queued in {first_few(lacking)}."
        yield warning(message, "Create a LocalQueue named default there.")
