"""Why a driver pod is gone. Where another job would be suspended and wait, it is deleted."""

from usher_cli.common.inspection import Inspection
from usher_core.model.conditions import ConditionType
from usher_core.model.names import Reason
from usher_core.model.selector import ALL


def why_deleted(inspection: Inspection) -> str:
    """Empty if nothing shows that Usher did it. The Workload soon goes too, and the Event comes late."""
    if eviction := inspection.workload and inspection.workload.if_true(ConditionType.EVICTED):
        return f"Kueue evicted it ({eviction.reason}): {eviction.message}"
    fields = ALL.equals("involvedObject.uid", inspection.job.metadata.uid).equals("reason", Reason.STOPPED)
    events = inspection.client.events(inspection.namespace, fields)
    return str(events[0].get("message", "")) if events else ""
