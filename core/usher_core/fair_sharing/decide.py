"""Decides, as a pure function, the next write that brings Kueue's configuration in line with the policy."""

from dataclasses import dataclass
from datetime import datetime

from usher_core.fair_sharing.block import block_of
from usher_core.fair_sharing.config_file import NotEditable
from usher_core.fair_sharing.kueue_config import KueueConfig
from usher_core.fair_sharing.names import (
    BLOCK,
    CONFIG_FILE,
    RESTART_ANNOTATION,
    RETRY_ANNOTATION,
    ReadyReason,
)
from usher_core.fair_sharing.policy import InvalidPolicy, Policy
from usher_core.fair_sharing.status import MAX_WRITES, Status
from usher_core.model.manifest import Manifest, dig, with_value
from usher_core.model.names import Action
from usher_core.model.resources import Ref
from usher_core.model.text import sentence
from usher_core.rules.steps import Absent, Done, Patch, Write

_RESTART_PATH = ("spec", "template", "metadata", "annotations", RESTART_ANNOTATION)


@dataclass(frozen=True)
class Lookup:
    ref: Ref
    found: Manifest | Absent


@dataclass(frozen=True)
class Snapshot:
    deployment: Lookup
    config_map: Lookup
    policy: Lookup
    refusal: str = ""
    """Why the API server turned down a write to one of Kueue's objects."""


class Blocked(Exception):
    """The policy cannot be applied or undone until a person acts."""

    def __init__(self, reason: ReadyReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def decide(snapshot: Snapshot, now: datetime) -> Write | Done:
    policy = snapshot.policy.found
    if policy is Absent.FORBIDDEN:
        # An unreadable policy may still exist, so nothing is restored.
        raise Blocked(ReadyReason.FORBIDDEN, _forbidden(snapshot.policy.ref))
    if isinstance(policy, Absent) or dig(policy, "metadata", "deletionTimestamp"):
        return _restore(snapshot)
    status = Status(policy, now)
    try:
        return _apply(snapshot, status)
    except InvalidPolicy as invalid:
        return status.report(ReadyReason.INVALID_POLICY, str(invalid))
    except Blocked as blocked:
        return status.report(blocked.reason, str(blocked))


def _apply(snapshot: Snapshot, status: Status) -> Write | Done:
    policy = Policy.parse(status.policy)
    config, block = _config(snapshot), block_of(policy)
    # Leave the file as it is if there is no Deployment to restart, since Kueue would not read it.
    _required(snapshot.deployment, "USHER_KUEUE_DEPLOYMENT")
    try:
        write = None if config.has_block(block) else config.apply(block)
    except NotEditable as fault:
        raise _not_editable(config, fault) from None
    if write is None:
        applied = f"{config.ref} has this policy's {BLOCK}. {policy.warning}"
        return _restart(snapshot, config) or status.report(ReadyReason.APPLIED, applied)
    if config.version in status.overwritten:
        return write
    return status.count(config.version) or status.report(
        ReadyReason.KEEPS_REVERTING,
        f"Something else has undone {BLOCK} in {config.ref} {MAX_WRITES} times, so Usher has stopped "
        "writing it and restarting Kueue. If Helm or GitOps owns the ConfigMap, put the output of `usher "
        "fair-sharing render` there instead. To try again, edit the policy's spec, or give its annotation "
        f"{RETRY_ANNOTATION} a new value.",
    )


def _restore(snapshot: Snapshot) -> Write | Done:
    """Undo a deleted policy from the ConfigMap's record, which needs no finalizer and no delete event."""
    done = Done(detail=f"There is no {snapshot.policy.ref}, and nothing left to restore.")
    if snapshot.config_map.found is Absent.MISSING:
        return done
    config = _config(snapshot)
    try:
        return config.restore() if config.has_record else _restart(snapshot, config) or done
    except NotEditable as fault:
        raise _not_editable(config, fault) from None


def _restart(snapshot: Snapshot, config: KueueConfig) -> Write | None:
    if config.pending_restart is None:
        return None
    deployment = _required(snapshot.deployment, "USHER_KUEUE_DEPLOYMENT")
    if dig(deployment, *_RESTART_PATH) == config.pending_restart:
        # Clearing it keeps a tool that strips the pod template's annotation from causing endless restarts.
        return config.clear_restart()
    patch = with_value({}, _RESTART_PATH, config.pending_restart)
    change = Patch(snapshot.deployment.ref, deployment["metadata"]["resourceVersion"], patch)
    return Write(Action.RESTART_KUEUE, change, refusable=True)


def _config(snapshot: Snapshot) -> KueueConfig:
    if snapshot.refusal:
        remedy = "Allow the write, and the next sweep makes it."
        raise Blocked(ReadyReason.WRITE_REFUSED, f"{sentence(snapshot.refusal)} {remedy}")
    return KueueConfig(snapshot.config_map.ref, _required(snapshot.config_map, "USHER_KUEUE_CONFIG_MAP"))


def _required(lookup: Lookup, setting: str) -> Manifest:
    if lookup.found is Absent.FORBIDDEN:
        raise Blocked(ReadyReason.FORBIDDEN, _forbidden(lookup.ref))
    if isinstance(lookup.found, Absent):
        remedy = f"Install Kueue, or set USHER_KUEUE_NAMESPACE and {setting}."
        raise Blocked(ReadyReason.KUEUE_NOT_FOUND, f"{lookup.ref} does not exist. {remedy}")
    return lookup.found


def _forbidden(ref: Ref) -> str:
    return f"Usher may not read {ref}. Apply the RBAC of the fair-sharing component, with that name in it."


def _not_editable(config: KueueConfig, fault: NotEditable) -> Blocked:
    message = f"Usher cannot safely edit {CONFIG_FILE} in {config.ref}: {fault}."
    return Blocked(ReadyReason.CONFIG_NOT_EDITABLE, f"{message} Correct that, and the next sweep goes on.")
