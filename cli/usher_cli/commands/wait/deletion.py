"""Why a driver pod is gone. Where another job would be suspended and wait, it is deleted."""

from usher_cli.inspection.job import Inspection
from usher_core.model.names import Reason
from usher_core.model.selector import ALL
from usher_core.rules.workload.evictions import describe_eviction


def why_deleted(inspection: Inspection) -> str:
    """Empty if nothing shows that Usher did it. The Workload soon goes too, and the Event comes late."""
    if eviction := inspection.workload and describe_eviction(inspection.workload):
        return eviction
    fields = ALL.equals("involvedObject.uid", inspection.job.metadata.uid).equals("reason", Reason.STOPPED)
    events = inspection.client.events(inspection.namespace, fields)
    return str(events[0].get("message", "")) if events else ""
