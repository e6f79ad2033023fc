"""Builds Kubernetes Events about a job, a pod or a Workload."""

from datetime import datetime

from usher_core.model import names
from usher_core.model.manifest import digest, timestamp
from usher_core.model.names import Action
from usher_core.model.notice import Notice
from usher_core.model.resources import Ref
from usher_core.rules.snapshot import Reads
from usher_core.rules.steps import Announce, Done, Write


def announce(
    ref: Ref, uid: str, notice: Notice, now: datetime, *, type_: str = "Normal", occasion: str = ""
) -> Announce:
    """Return an Event about an object. `occasion` tells apart two occurrences with the same message."""
    cause = digest([uid, notice.reason, notice.message, occasion])
    time = timestamp(now)
    return Announce(
        {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {
                "namespace": ref.namespace,
                "name": f"{ref.name[:200].rstrip('.-')}.{cause}",
            },
            "involvedObject": {
                "apiVersion": ref.resource.api_version,
                "kind": ref.resource.kind,
                "namespace": ref.namespace,
                "name": ref.name,
                "uid": uid,
            },
            "type": type_,
            "reason": notice.reason.value,
            "message": notice.message,
            "source": {"component": names.FIELD_MANAGER},
            "reportingComponent": names.FIELD_MANAGER,
            "count": 1,
            "firstTimestamp": time,
            "lastTimestamp": time,
        }
    )


def end_with_warning(reads: Reads, ref: Ref, uid: str, notice: Notice, now: datetime) -> Write | Done:
    """Return the write that creates a Warning Event, or `Done` once this reconcile has created it."""
    event = announce(ref, uid, notice, now, type_="Warning")
    return Done(detail=notice.message) if event.name in reads.announced else Write(Action.WARN, event)
