"""Why a driver pod is gone. Where another job would be suspended and wait, it is deleted."""

from usher_cli.common.inspection import Inspection
from usher_core.cluster import Cluster
from usher_core.model.conditions import ConditionType
from usher_core.model.errors import Forbidden
from usher_core.model.names import Reason
from usher_core.model.resources import EVENTS
from usher_core.model.selector import ALL


def why_deleted(cluster: Cluster, inspection: Inspection) -> str:
    """Empty if nothing shows that Usher did it. The Workload soon goes too, and the Event comes late."""
    if eviction := inspection.workload and inspection.workload.if_true(ConditionType.EVICTED):
        return f"Kueue evicted it ({eviction.reason}): {eviction.message}"
    fields = ALL.equals("involvedObject.uid", inspection.job.metadata.uid).equals("reason", Reason.STOPPED)
    try:
        event = next(cluster.list(EVENTS, inspection.namespace, fields=fields), {})
    except Forbidden:
        return ""
    return str(event.get("message", ""))
