"""A WorkloadPriorityClass or a PriorityClass changed."""

from usher_core.engine.journal import Journal
from usher_core.model.resources import PRIORITY_CLASSES, WORKLOAD_PRIORITY_CLASSES
from usher_functions import resync
from usher_functions.events import Event
from usher_functions.replies import Reply
from usher_functions.runtime import Context

RESOURCES = (WORKLOAD_PRIORITY_CLASSES, PRIORITY_CLASSES)


def handle(context: Context, event: Event, journal: Journal) -> Reply:
    return resync.fan_out(context, event, journal, RESOURCES)
