"""A LimitRange or a RuntimeClass changed, and with it what waiting jobs would be charged."""

from usher_core.engine.journal import Journal
from usher_core.model.resources import LIMIT_RANGES, RUNTIME_CLASSES
from usher_functions import resync
from usher_functions.events import Event
from usher_functions.replies import Reply
from usher_functions.runtime import Context

RESOURCES = (LIMIT_RANGES, RUNTIME_CLASSES)


def handle(context: Context, event: Event, journal: Journal) -> Reply:
    return resync.fan_out(context, event, journal, RESOURCES)
