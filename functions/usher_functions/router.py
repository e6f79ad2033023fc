"""Routes any event to its function, by type, kind and API version."""

from collections.abc import Sequence

from usher_core.engine.journal import Journal
from usher_core.model.kind import Kind
from usher_core.model.resources import PODS, WORKLOADS, Resource
from usher_functions import fair_sharing, job, pod, pod_defaults, priority_class, resync, workload
from usher_functions.events import CONTINUE, PING, Event
from usher_functions.replies import Reply
from usher_functions.runtime import Context, Handler


def handle(context: Context, event: Event, journal: Journal) -> Reply:
    if event.type in (PING, CONTINUE):
        return resync.handle(context, event, journal)
    handlers = routes(context.kinds)
    return handlers[event.ref(*handlers).resource](context, event, journal)


def routes(kinds: Sequence[Kind]) -> dict[Resource, Handler]:
    return {
        **{kind.resource: job.handle for kind in kinds},
        WORKLOADS: workload.handle,
        PODS: pod.handle,
        **dict.fromkeys(priority_class.RESOURCES, priority_class.handle),
        **dict.fromkeys(pod_defaults.RESOURCES, pod_defaults.handle),
        **dict.fromkeys(fair_sharing.RESOURCES, fair_sharing.handle),
    }
