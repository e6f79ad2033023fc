"""An Event, as far as the commands read it."""

from datetime import datetime

from usher_core.model.view import View


class _Subject(View):
    uid: str = ""


class Event(View):
    involved_object: _Subject
    reason: str = ""
    message: str = ""
    first_timestamp: datetime | None = None
    last_timestamp: datetime | None = None
    event_time: datetime | None = None

    @property
    def times(self) -> list[datetime]:
        """To the microsecond if it was written through events.k8s.io, and else to the second.

        A series counts once, since it joins only Events about one version of an object. The core API's
        recorder joins any that read alike, and keeps the times of the first and the last.
        """
        if self.event_time:
            return [self.event_time]
        return sorted({time for time in (self.first_timestamp, self.last_timestamp) if time})
